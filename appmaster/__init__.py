"""The application master: pure cores that decide, and a thin loop that does their I/O."""
