"""Naming the slips in a user's function that would give a plausible wrong posterior.

`proxies` runs the function on watched values, and reports each `operation` to three observers: `columns`, `skipped`
and `logs`. `watching` makes one such call, and `checks` chooses the points at which a run makes them.
"""
