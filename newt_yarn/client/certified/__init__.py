"""Jobs whose result is certified by votes: all MapReduce jobs, and voted BSP.

In the order of a job's life: `submission` signs and submits it, `federation` finds its clouds, `handle` follows them,
`certificates` counts their votes, `parts` or `stretches` reads the result, and `verify` checks it again later.
"""
