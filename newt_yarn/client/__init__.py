"""The client: it submits jobs, follows them and reads their results."""
