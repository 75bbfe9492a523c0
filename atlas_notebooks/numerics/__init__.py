"""Neighbours, graphs, eigenvectors, compiled kernels, row blocks and threads."""
