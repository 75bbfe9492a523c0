"""What both halves need."""
