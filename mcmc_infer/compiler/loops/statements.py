"""The iterator of a `for` statement. It hands the body a few real items, then traced ones, and then the last."""

import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np

from mcmc_infer.compiler import advice
from mcmc_infer.compiler.graph import Node, Tape, ancestry
from mcmc_infer.compiler.loops.body import Body
from mcmc_infer.compiler.loops.bytecode import is_for
from mcmc_infer.compiler.loops.sequences import Counted, item_of, length_of
from mcmc_infer.compiler.loops.variables import Variables
from mcmc_infer.compiler.proxies import Scope, held
from mcmc_infer.compiler.traced import implements

REAL_TURNS = 2  # at the start, after which variables have the types that they keep
FEWEST_TURNS, FEWEST_OPERATIONS = 16, 1_500  # of the trace with the loop unrolled, under which that costs less


@implements("for")
def iterate(tape: Tape, sequence: Any, items: Iterator[Any]) -> Iterator[Any]:
    """The `items` of a sequence, or the same effect in fewer turns if a `for` statement of the user's is asking."""
    if tape.unrolled is None or tape.turn or tape.in_source or (count := length_of(sequence)) < FEWEST_TURNS:
        return items
    frame = sys._getframe()
    while frame.f_back and advice.module_of(frame).startswith("mcmc_infer.compiler."):
        frame = frame.f_back
    place = (frame.f_code, frame.f_lasti)
    if type(frame.f_globals) is not Scope or not is_for(*place):
        return items
    if place not in tape.unrolled:
        items = _turns(tape, frame, place, sequence, items, count)
    if type(span := held(sequence)) is range:
        items = tape.counted[id(frame), frame.f_lasti] = Counted(tape, span, items)
    return items


def _turns(tape: Tape, frame: FrameType, place: Any, sequence: Any, items: Iterator[Any], count: int) -> Iterator[Any]:
    yield from islice(items, REAL_TURNS - 1)
    before, logged, loops, decided = Variables(frame), len(tape.log), len(tape.loops), len(tape.path.decisions)
    yield next(items)
    nodes, inner = tape.log[logged:], [length for _, length in tape.loops[loops:]]
    has_solve = not inner and any(node.operation == "step" for node in nodes)
    # Only this path counts, since those that fork from it must choose alike. A branch in each turn doubles the paths.
    short = logged - tape.path.logged + len(nodes) * count < FEWEST_OPERATIONS and len(tape.path.decisions) == decided
    if has_solve or tape.turn or max(inner, default=0) >= count - REAL_TURNS - 1 or not nodes or short:
        yield from items
        return
    growth = {key: len(real) - length for key, (real, length) in before.lists.items() if len(real) > length}
    body = Body(tape, Variables(frame, growth), place, count - REAL_TURNS - 1, growth)
    with body.or_unrolled():
        _repeat(body, (yield from body.trace(lambda index: item_of(sequence, index + REAL_TURNS))))
    yield item_of(sequence, count - 1)


def _repeat(body: Body, results: list[Node]) -> None:
    tape, turn, read = body.tape, body.turn, set(ancestry(results))
    carried, stored, flag = body.finish(results)
    carried = {route: variable for route, variable in carried.items() if variable[0] in read}
    if (table := turn.table(flag)) is None or table.any():
        carried[()] = (flags := turn.input(np.zeros(()))), tape.constant(0.0), tape.map(np.add, flags, flag)
    lasts = dict(zip(carried, turn.repeat(list(carried.values()), stored), strict=True))
    body.leave(lasts, lasts.pop(()).node if () in lasts else None)
