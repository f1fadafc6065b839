"""Real HDFS and YARN daemons on loopback, for trying and testing jobs on one machine."""

from .lifecycle import as_superuser, daemons, down, fail_over, fetch, start_daemon, up

__all__ = ["as_superuser", "daemons", "down", "fail_over", "fetch", "start_daemon", "up"]
