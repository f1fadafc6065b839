"""A deterministic simulator of whole jobs, in which the masters' cores and stores are the production ones.

Containers, networks, disks and clocks are models. `python -m tests.simulation --help` says how to run it.
"""
