"""The decisions, free of I/O and of the clock."""
