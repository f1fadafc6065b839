"""Voting between clouds, for any task. It begins at `voter`; all but `station`, `gateway` and `archive` is pure."""
