"""Real HDFS and YARN daemons on loopback, for trying and testing jobs on one machine."""

from .lifecycle import daemons, down, start_daemon, up

__all__ = ["daemons", "down", "start_daemon", "up"]
