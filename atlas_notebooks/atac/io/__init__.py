"""Readers of peak matrices, fragments, intervals and genes, and the joining of datasets."""
