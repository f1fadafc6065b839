"""The application master: pure cores that decide, and a thin loop that does their I/O.

`loop` feeds `events` to a `core`, and carries out its commands. Each kind of job has a folder, in which `role` joins
the core to its storage: `bsp`, `mapreduce` and `voted_bsp`. The last two share `voting`.
"""
