"""Votes and certificates: what masters count, and what clients check again."""
