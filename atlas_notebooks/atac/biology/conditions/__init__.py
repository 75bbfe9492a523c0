"""Conditions with replicates: the design, the test, and `compare`."""
