"""The steps of `cluster`: candidates, their separation, the test of their peaks, and what is stored."""
