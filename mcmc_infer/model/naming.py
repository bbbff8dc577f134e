"""Finding a quantity or an element by its name, and the labels under which tables and figures show them."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from mcmc_infer.coords import Coords
from mcmc_infer.errors import ModelError
from mcmc_infer.model.functions import canonical
from mcmc_infer.tex import Label, check_label

Index = tuple[int, ...]
Shapes = Mapping[str, Index | None]  # None where only a call of the user's code would tell

_ELEMENT = re.compile(r"(.*?)\s*\[\s*(-?\d+(?:\s*,\s*-?\d+)*)\s*\]", re.DOTALL)


def locate(name: str, names: Collection[str], shape_of: Callable[[str], Index], coords: Coords) -> tuple[str, Index]:
    """Which of `names` a name such as "b" or "b[1, 2]" belongs to, and the index into that quantity's leading axes."""

    def find(name: str) -> str | None:
        return name if name in names else next((key for key in names if canonical(key) == canonical(name)), None)

    if not isinstance(name, str):
        raise ModelError(f"Name a quantity with a string, such as {next(iter(names), 'mu')!r}, not {name!r}.")
    if (key := find(name)) is not None:
        return key, ()
    text = name.strip()
    for bracket in re.finditer(r"\[", text) if coords.dims and text.endswith("]") else ():
        if (key := find(text[: bracket.start()].rstrip())) in coords.dims:
            if (found := coords.index(key, text[bracket.end() : -1])) is None:
                listed = "; ".join(f"{dim} has {coords.axes[dim].describe()}" for dim in coords.dims[key])
                near = difflib.get_close_matches(text, coords.elements(key, shape_of(key)), n=1, cutoff=0.75)
                hint = f" Did you mean {near[0]!r}?" if near else ""
                raise ModelError(f"There is no element {name!r}.{hint} Of the labels, {listed}.")
            return key, found
    match = _ELEMENT.fullmatch(text)
    if match is None or (key := find(match[1])) is None:
        near = difflib.get_close_matches(match[1] if match else name, names, n=1)
        listed = ", ".join(list(names)[:20]) + (", ..." if len(names) > 20 else "")
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ModelError(f"There is no quantity named {name!r}.{hint} The names are: {listed}.")
    index, shape = tuple(map(int, match[2].split(","))), shape_of(key)
    if len(index) > len(shape) or any(not -size <= at < size for at, size in zip(index, shape, strict=False)):
        kind = f"has shape {shape}, and indices start at 0" if shape else "is a scalar"
        raise ModelError(f"There is no element {name!r}: {key!r} {kind}.")
    return key, tuple(at % size for at, size in zip(index, shape, strict=False))


class Labels(MutableMapping[str, str]):
    """Display labels by name, each checked as it is set. They are kept in `texts`.

    A key is one of `shapes`, or an element. An array takes one label, or one for each element. `order` names the
    quantities whose scalars a plain list of labels stands for.
    """

    def __init__(
        self,
        texts: dict[str, str] | None = None,
        shapes: Shapes | None = None,
        coords: Coords | None = None,
        order: Sequence[str] = (),
    ) -> None:
        self.texts, self.shapes = {} if texts is None else texts, shapes or {}
        self.coords, self.order = coords or Coords(), order

    def __getitem__(self, name: str) -> str:
        return self.texts[self.coords.spell(name)]

    def __setitem__(self, name: str, label: Any) -> None:
        texts = self.replaced({name: label}).texts
        self.texts.clear()
        self.texts.update(texts)

    def __delitem__(self, name: str) -> None:
        del self.texts[self.coords.spell(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return repr(self.texts)

    def show(self, name: str) -> str:
        """A scalar's own label, or else its array's with the subscript, or else its name."""
        if name in self.texts:
            return Label.read(self.texts[name])
        for bracket in re.finditer(r"\[", name) if self.texts and name not in self.shapes else ():
            if (key := name[: bracket.start()]) in self.texts:
                return Label.read(self.texts[key], name[bracket.start() :])
        return name

    def replaced(self, given: Any, shown: Sequence[str] = ()) -> "Labels":
        """A copy, in which `given` replaces what it covers. A list may also stand for the scalars `shown`."""
        new = self.read(given, shown)
        covered = tuple(f"{name}[" for name in new)
        kept = {name: text for name, text in self.texts.items() if name in self.shapes or not name.startswith(covered)}
        return Labels(kept | new, self.shapes, self.coords, self.order)

    def read(self, given: Any, shown: Sequence[str] = ()) -> dict[str, str]:
        """The user's labels, checked, under the names that tables give. Another model's or fit's are taken whole."""
        if given is None or isinstance(given, Labels):
            return dict(given or {})
        return {name: check_label(text, name) for name, text in self.by_name(given, "labels", shown).items()}

    def by_name(self, given: Any, argument: str, shown: Sequence[str] = ()) -> dict[str, Any]:
        """A dict or a list of the user's, with one item for each name. Arrays are spread over their elements."""
        found: dict[str, Any] = {}
        for name, value in self.paired(given, argument, shown).items():
            if hasattr(value, "keys"):  # a dict or a Series, by level
                found |= self.by_name({f"{name}[{level}]": item for level, item in value.items()}, argument)
                continue
            items = np.array(value, dtype=object)
            elements, shape = self._elements(name, items.shape)
            if not items.ndim and not shape:
                found[elements[0]] = value
            elif items.size == len(elements) and (items.ndim == 1 or items.shape == shape):
                found.update(zip(elements, items.flat, strict=True))
            elif not items.ndim and argument == "labels" and not (located := self._locate(name))[1]:
                found[located[0]] = value
            else:
                raise ModelError(f"{argument}[{name!r}] must hold one item for each of its {len(elements)} scalars.")
        return found

    def paired(self, given: Any, argument: str, shown: Sequence[str]) -> dict[str, Any]:
        """A dict as it is, or a list under the names of the scalars `shown`, or else of those in `order`."""
        if hasattr(given, "keys"):
            return dict(given)
        every = [element for name in self.order for element in self._elements(name, ())[0]]
        items = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        for names in filter(None, (shown, every)):
            if len(names) == len(items):
                return dict(zip(names, items, strict=True))
        names = shown or every
        listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        raise ModelError(f"{argument} must be a dict by name, or list {len(names)} items, not {len(items)}: {listed}.")

    def _locate(self, name: str) -> tuple[str, Index]:
        return locate(name, self.shapes, lambda key: self.shapes[key] or (), self.coords)

    def _elements(self, name: str, assumed: Index) -> tuple[list[str], Index]:
        """The scalars that a name covers, and their shape. A quantity whose shape is unknown is taken on trust."""
        key = name.partition("[")[0] if isinstance(name, str) else ""
        if self.shapes.get(key, ()) is None and key not in self.coords.dims and (match := _ELEMENT.fullmatch(name)):
            return [f"{key}{list(map(int, match[2].split(',')))}"], ()
        key, index = self._locate(name)
        shape = self.coords.shape(key) if key in self.coords.dims else self.shapes[key]
        shape = assumed if shape is None else shape
        return self.coords.elements(key, shape, index), shape[len(index) :]
