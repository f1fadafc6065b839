"""Map and reduce tasks."""
