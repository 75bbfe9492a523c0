"""Ranks, the platform filter, principal components, projection and variance partitioning."""
