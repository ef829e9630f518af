"""The planner. It makes every choice that depends on time or memory, before a solver starts.

A `Workload` goes in, and a `Plan` with its `Schedule` comes out. The planner reads no row and no
clock. `routes.py` is the table by which `auto` chooses, and the place to start reading.
"""
