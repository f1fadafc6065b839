"""`newt check`: runs a job twice, and finds the first thing that differs."""
