"""What is found of the variables that a function reads."""

from functools import partial

from mcmc_infer.introspection import referents, variables_of
from mcmc_infer.model.side_effects import has_side_effects

SCALE, LOG = 2.0, []


def test_globals_closures_and_defaults_are_found_by_name():
    offset = 1.0

    def function(x, power=3, *, floor=0):
        return [SCALE * one**power + offset + floor + later for one in x]

    assert variables_of(function) == {"SCALE": 2.0, "offset": 1.0, "power": 3, "floor": 0}
    later = 5
    assert variables_of(function)["later"] == 5
    assert referents(partial(function, 4, floor=7)) == [function, 4, 7]


def test_a_side_effect_inside_a_comprehension_is_seen():
    def logging():
        return [LOG.append(one) for one in range(2)]

    def reading():
        return [len(LOG) + one for one in range(2)]

    assert has_side_effects([logging], logging)
    assert not has_side_effects([reading], reading)
