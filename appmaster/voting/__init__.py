"""Voting between clouds, for any kind of task. All but `gateway` is pure."""
