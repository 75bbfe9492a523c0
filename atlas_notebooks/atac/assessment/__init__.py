"""Scores of an integration, and a test for over-correction."""
