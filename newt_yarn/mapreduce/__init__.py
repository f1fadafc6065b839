"""The MapReduce model: what jobs are written against, and what workers, masters and client share."""
