"""Steps that go back to the fragments of clustered cells: peaks, gene activity and tracks."""
