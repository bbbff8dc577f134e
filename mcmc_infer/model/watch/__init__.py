"""Naming the slips in a user's function that would give a plausible wrong posterior.

`proxies` runs the function on watched values, and reports each `operation` to three observers: `columns`, `skipped`
(with `labels`) and `logs`. `booleans` follows single booleans too. `watching` makes one such call, and
`target/slips.py` chooses the points at which a run makes them.
"""
