"""Clusters, labels, markers, genes, motifs and tracks."""
