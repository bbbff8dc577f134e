"""A display label: text with TeX mathematics between dollars, and how it reads where TeX is not typeset."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from mcmc_infer.errors import ModelError

LONGEST = 500
Write = Callable[[str], str]

_DOLLAR = re.compile(r"(?<!\\)\$")
_UNIT = re.compile(r"(.*\S)\s+\[([^\[\]]+)\]\s*", re.DOTALL)
_TOKEN = re.compile(r"\\[a-zA-Z]+|\\.|.", re.DOTALL)
_FONT = re.compile(r"math[a-z]+|text(rm|it|bf|sf|tt)?|operatorname|boldsymbol|bm|mbox|underline")
_SILENT = {"rm", "bf", "it", "sf", "tt", "cal", "left", "right", "middle", "!"}
_SPACES = {",", ";", ":", " ", ">", "quad", "qquad", "enspace", "thinspace"}
_ACCENTS = {"hat": "\u0302", "widehat": "\u0302", "tilde": "\u0303", "widetilde": "\u0303", "bar": "\u0304"}
_ACCENTS |= {"overline": "\u0304", "dot": "\u0307", "ddot": "\u0308", "vec": "\u20d7"}
_SCRIPTS = {"^": str.maketrans("0123456789+-∘′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻°′"), "_": str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉₊₋")}


class Part(NamedTuple):
    source: str
    is_maths: bool = False


class Label(str):
    """As a string, the label in plain Unicode, such as "Ω_m". Tables and figures typeset its `symbol` and `unit`."""

    symbol: tuple[Part, ...]
    unit: tuple[Part, ...]

    def __new__(cls, symbol: tuple[Part, ...], unit: tuple[Part, ...] = ()) -> "Label":
        label = super().__new__(cls, "".join(_plain(part) for part in _joined(symbol, unit)))
        label.symbol, label.unit = symbol, unit
        return label

    def __getnewargs__(self) -> tuple:
        return self.symbol, self.unit

    @classmethod
    def read(cls, source: str, subscript: str = "") -> "Label":
        """The label as the user wrote it. An element's `subscript` stays text, and goes before a closing " [unit]"."""
        match = _UNIT.fullmatch(source)
        symbol, unit = match.groups() if match and not len(_DOLLAR.findall(match[1])) % 2 else (source, "")
        return cls(_parts(symbol) + (Part(subscript),) * bool(subscript), _parts(unit))

    @property
    def parts(self) -> tuple[Part, ...]:
        return _joined(self.symbol, self.unit)

    def typeset(self, text: Write, maths: Write) -> str:
        """The label, with each stretch written by one of the two functions."""
        return "".join(maths(source) if is_maths else text(source) for source, is_maths in self.parts)


def as_label(text: str) -> Label:
    """A label itself, or one that shows a name as text."""
    return text if isinstance(text, Label) else Label((Part(text),))


def prefixed(words: str, text: str) -> Label:
    """A label or a name, after some words."""
    label = as_label(text)
    return Label((Part(words), *label.symbol), label.unit)


def check_label(source: object, name: str) -> str:
    """The label of `name`, once it is known that matplotlib can typeset it."""
    if not isinstance(source, str) or len(source) > LONGEST:
        raise ModelError(f"The label of {name!r} must be a string of up to {LONGEST} characters, not {source!r:.80}.")
    pieces = _DOLLAR.split(source)
    if re.search(r"[\0-\t\v-\x1f]", source) or "\n" in "".join(pieces[1::2]):
        fault = 'holds a control character. Write TeX as a raw string, as in r"$\\theta$"'
    elif not len(pieces) % 2:
        fault = "has an unmatched $. Close the mathematics, or write \\$ for a dollar sign"
    elif command := re.search(r"\\[a-zA-Z]+", " ".join(pieces[::2])):
        fault = f'has {command[0]} outside mathematics. Put it between dollars, as in r"${command[0]}$"'
    else:
        fault = next(filter(None, map(_fault_in_maths, pieces[1::2])), "")
    if fault:
        shown = f'"{source}"' if source.isprintable() else repr(source)
        raise ModelError(f"The label of {name!r}, {shown}, {fault}.")
    return str(source)


def spell_out(maths: str, escape: Write = str, script: Callable[[str, str], str] | None = None) -> str:
    """Mathematics in Unicode. `script` writes what follows a "^" or a "_"."""
    tokens = _TOKEN.findall(maths)[::-1]

    def group(spaces: bool) -> str:
        written = ""
        while tokens and tokens[-1] != "}":
            written += atom(spaces)
        del tokens[-1:]
        return written

    def argument(spaces: bool = False) -> str:
        while tokens and tokens[-1].isspace():
            tokens.pop()
        return atom(spaces) if tokens else ""

    def atom(spaces: bool) -> str:
        token = tokens.pop()
        command = token[1:]
        if token == "{":
            return group(spaces)
        if token in _SCRIPTS:
            return (script or _script)(token, argument().strip())
        if not command:
            return " " if token == "~" else "" if token.isspace() and not spaces else escape(token)
        if command in _SILENT or command in _SPACES:
            return " " * (command in _SPACES)
        if command in _ACCENTS:
            return argument() + _ACCENTS[command]
        if command in ("frac", "dfrac"):
            return f"{_bracketed(argument())}/{_bracketed(argument())}"
        if command == "sqrt":
            return f"√{_bracketed(argument())}"
        if _FONT.fullmatch(command):
            return argument(command.startswith(("text", "mbox")))
        if symbol := _symbol(token):
            return escape(symbol)
        following = next((one for one in reversed(tokens) if not one.isspace()), "(")
        return f" {escape(command)}" + " " * (following not in "_^(")  # a function, such as \log

    return re.sub(r"(?<=[ (/]) +", "", group(False)).strip()


def _parts(source: str) -> tuple[Part, ...]:
    pieces = enumerate(_DOLLAR.split(source))
    return tuple(Part(one, True) if at % 2 else Part(re.sub(r"\\([$%&#_])", r"\1", one)) for at, one in pieces if one)


def _joined(symbol: tuple[Part, ...], unit: tuple[Part, ...]) -> tuple[Part, ...]:
    return (*symbol, Part(" ["), *unit, Part("]")) if unit else symbol


@functools.lru_cache(maxsize=256)
def _plain(part: Part) -> str:
    return spell_out(part.source) if part.is_maths else part.source.replace("\n", " ")


def _script(kind: str, text: str) -> str:
    if all(ord(character) in _SCRIPTS[kind] for character in text):
        return text.translate(_SCRIPTS[kind])
    return kind + _bracketed(text)


def _bracketed(text: str) -> str:
    return text if len(text) == 1 or text.isalnum() else f"({text})"


def _symbol(command: str) -> str:
    from matplotlib.mathtext import get_unicode_index

    try:
        return chr(get_unicode_index(command))
    except ValueError:
        return "" if command[1:].isalpha() else command[1:]


def _fault_in_maths(maths: str) -> str:
    import matplotlib

    depth = 0
    for token in _TOKEN.findall(maths):
        if not 0 <= (depth := depth + (token == "{") - (token == "}")) <= 20:
            break
    if depth:
        return "has braces that do not match, or that nest over 20 deep"
    if not maths.strip():
        return "has nothing between two dollars. Use one $ on each side of the mathematics"
    return "" if matplotlib.rcParams["text.usetex"] else _mathtext_fault(maths)  # LaTeX knows the user's own macros


@functools.lru_cache(maxsize=256)
def _mathtext_fault(maths: str) -> str:
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${maths}$")
    except (ValueError, RecursionError) as error:
        reason = re.sub(r"^\w+Exception: |(, found .*)?\s*\(at char.*", "", str(error).strip().splitlines()[-1])
        grammar = reason.startswith(("Expected {", "Expected end"))  # which says nothing to a user
        return "is not TeX that matplotlib can typeset. " + (
            "Look for a missing argument or a bare %" if grammar else reason
        )
    return ""
