"""Modes, boundaries and propriety: found once a run, for all that follows."""

from mcmc_infer.explore.find_map import find_map

__all__ = ["find_map"]
