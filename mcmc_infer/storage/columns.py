"""The draws of a run, gathered block by block."""

import mmap
from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_infer.arrays import Array

OWN_PAGES = 2**20  # bytes of a block, from which it has memory of its own


def _releasable(array: Array) -> Array:
    """The array, in memory that the system gets back as soon as it is let go. The C library would keep it."""
    if array.nbytes < OWN_PAGES or array.dtype.hasobject:
        return array
    copy: Array = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY))
    copy[...] = array
    return copy


class Columns:
    """Named arrays `(steps, walkers, *shape)` that grow along their first axis."""

    def __init__(self) -> None:
        self.blocks: dict[str, list[Array]] = {}
        self.steps = 0
        self.count = 0  # of blocks

    def append(self, block: dict[str, Array]) -> None:
        self._add({name: _releasable(array) for name, array in block.items()})

    def _add(self, block: dict[str, Array]) -> None:
        for name, array in block.items():
            self.blocks.setdefault(name, []).append(array)
        self.steps += len(array)
        self.count += 1

    def span(self, first: int, stop: int) -> list[dict[str, Array]]:
        return [{name: arrays[index] for name, arrays in self.blocks.items()} for index in range(first, stop)]

    def splice(self, first: int, blocks: list[dict[str, Array]]) -> None:
        """Put `blocks` in place of all from the `first` on."""
        if first < self.count:
            blocks = self.span(0, first) + blocks
            self.blocks, self.steps, self.count = {}, 0, 0
        for block in blocks:
            self._add(block)

    def thinned(self, stride: int) -> "Columns":
        """A view of every `stride`-th step."""
        thin, passed = Columns(), 0
        for block in self.span(0, self.count):
            first, steps = -passed % stride, len(next(iter(block.values())))
            if first < steps:
                thin._add({name: array[first::stride] for name, array in block.items()})
            passed += steps
        return thin

    def by_chain(self, name: str, chains: int) -> Array:
        """`(chain, draw, *shape)`, with each chain's walkers laid end to end.

        A walker's draws stay in order and together, so that ESS and R-hat read them as they would one long chain.
        """
        blocks = self.blocks[name]
        _, walkers, *shape = blocks[0].shape
        result = np.empty((walkers, self.steps, *shape), dtype=blocks[0].dtype)
        np.concatenate([block.swapaxes(0, 1) for block in blocks], axis=1, out=result)
        return result.reshape(chains, -1, *shape)

    def flattened(self, name: str) -> Array:
        """`(draw, *shape)`, of all chains."""
        return self.by_chain(name, 1)[0]

    def by_element(self, name: str, chains: int, elements: Array) -> Array:
        """As `by_chain`, but floats `(element, chain, draw)`."""
        result, step = np.empty((len(elements), self.blocks[name][0].shape[1], self.steps)), 0
        for block in self.blocks[name]:
            result[:, :, step : step + len(block)] = block.reshape(*block.shape[:2], -1).T[elements]
            step += len(block)
        return result.reshape(len(elements), chains, -1)

    def drain(self, chains: int, draws: int | None) -> dict[str, Array]:
        """Everything by chain. Each block is let go as soon as it is copied, so that no draw is held twice."""
        result = {}
        for name in list(self.blocks):
            blocks, stop = self.blocks.pop(name), self.steps
            _, walkers, *shape = blocks[0].shape
            whole = np.empty((walkers, stop, *shape), dtype=blocks[0].dtype)
            while blocks:
                whole[:, stop - len(blocks[-1]) : stop] = blocks[-1].swapaxes(0, 1)
                stop -= len(blocks.pop())
            result[name] = whole.reshape(chains, -1, *shape)[:, :draws]
        return result


def lay_out(
    values: Columns, statistics: Columns, shapes: Mapping[str, Sequence[int]], chains: int, draws: int | None
) -> tuple[dict[str, Array], dict[str, Array]]:
    """A fit's draws and statistics. It empties the columns."""
    if not values.steps:
        return {name: np.empty((1, 0, *shape)) for name, shape in shapes.items()}, {}
    return values.drain(chains, draws), statistics.drain(chains, draws)
