"""What the client, the master and the containers say to each other, and how they secure it."""

PEER_NAME = "newt-job"
"""Peers are known by the job's key, not their host, so host names and their length do not matter."""

JOIN, WATCH, CANCEL = (f"/newt.Master/{method}" for method in ("Join", "Watch", "Cancel"))
FETCH = "/newt.Data/Fetch"
GOSSIP = "/newt.Gateway/Gossip"
