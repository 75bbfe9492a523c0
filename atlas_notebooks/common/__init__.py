"""Checks, warnings, files, tables, labels, gene names and the plot style."""
