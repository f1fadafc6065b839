"""Where a job runs: this machine, or a YARN cluster."""
