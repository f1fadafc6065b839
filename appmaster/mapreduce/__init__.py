"""The master of a MapReduce job. The core is `scheduler`; all but `locality`, `storage` and `role` is pure."""
