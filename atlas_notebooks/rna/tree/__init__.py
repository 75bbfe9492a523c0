"""Clusters, their stability, and the recursive atlas."""
