"""Seeded toy data."""

import numpy as np


def points(count, dimension, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dimension))
