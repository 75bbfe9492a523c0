"""Readers of expression and sample tables, and the matching of their genes and samples."""
