"""A fit's likelihood calls, split by the stage that made them."""

from collections.abc import Callable
from unittest import mock

import numpy as np

import mcmc_infer as mi
from mcmc_infer.run.choice import Choice


def sample_in_stages(model: mi.Model, calls: Callable[[], int], **options) -> tuple[mi.Fit, list[int]]:
    """The fit, and the calls of its search, warm-up and sampling. `calls` reads the likelihood's own counter."""
    start, marks = Choice.start, []

    def marked(*args, **kwargs):
        marks.append(calls())
        result = start(*args, **kwargs)
        marks.append(calls())
        return result

    with mock.patch.object(Choice, "start", marked):
        fit = mi.sample(model, **options)
    return fit, np.diff([0, marks[0], marks[-1], calls()]).tolist()
