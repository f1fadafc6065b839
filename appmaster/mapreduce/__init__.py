"""The master of a MapReduce job. `scheduler`, `workers`, `supply` and `backlog` are pure."""
