"""Batch correction: the entry point, and what its two methods share."""
