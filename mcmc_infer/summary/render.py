"""A table of text cells, drawn for a terminal, a notebook, Markdown or LaTeX. All but a `Label` stay text."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from mcmc_infer.tex import Label, spell_out

WIDTH = 120
_CELL_STYLE = "white-space:nowrap;padding:0.2em 0.6em"
_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon"
_LATEX |= {
    chr(0x3B1 + at): f"$\\{name}$" for at, name in enumerate(f"{_GREEK} phi chi psi omega".split()) if name != "-"
}
_LATEX |= {letter: f"$\\{_LATEX[letter.lower()][2:].capitalize()}" for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
_LATEX |= {"µ": r"$\mu$", "ϕ": r"$\phi$", "ϵ": r"$\epsilon$", "ο": "o"}
_LATEX |= {digit: f"$_{at}$" for at, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_LATEX |= {digit: f"$^{at}$" for at, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_LATEX |= {"☉": r"$_\odot$", "⊙": r"$\odot$", "⊕": r"$\oplus$", "∞": r"$\infty$", "ℓ": r"$\ell$", "−": "$-$"}
_LATEX |= {"′": "$'$", "⁻": "$^-$", '"': r'\texttt{"}', "`": r"\textasciigrave{}"}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot"}


def list_some(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Text with line breaks and other control characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it stands. Greek letters become symbols, which pdfLaTeX needs."""
    if isinstance(text, Label):
        return text.typeset(lambda part: escape_latex(part.replace("\n", " ")), _latex_maths)
    parts: list[str] = []
    for character in unicodedata.normalize("NFC", printable(text)):
        if character in _ACCENTS and parts:
            parts[-1] = rf"$\{_ACCENTS[character]}{{\mbox{{{parts[-1]}}}}}$"
        else:
            parts.append(_LATEX.get(character, character))
    return re.sub("-(?=-)", "-{}", "".join(parts))  # or two hyphens would become a dash


def escape_markdown(text: str) -> str:
    """Text that Markdown prints as it stands."""
    import html

    if isinstance(text, Label):
        return text.typeset(lambda part: escape_markdown(part.replace("\n", " ")), _markdown_maths)
    return re.sub(r"([\\`*_|$~]|\](?=[(\[]))", r"\\\1", html.escape(printable(text), quote=False))


def escape_html(text: str) -> str:
    """Text that HTML prints as it stands. Each dollar is set apart, or a notebook would read a pair as mathematics."""
    import html

    if isinstance(text, Label):  # a saved page runs no script that could typeset TeX
        return text.typeset(escape_html, lambda maths: spell_out(maths, escape_html, _html_script))
    return html.escape(text).replace("$", "<span>$</span>")


def _latex_maths(maths: str) -> str:
    """matplotlib takes symbols in mathematics that LaTeX does not."""

    def symbol(found: re.Match[str]) -> str:
        latex = escape_latex(found[0])
        return f"{{{latex[1:-1]}}}" if latex.startswith("$") else rf"{{\mbox{{{latex}}}}}"

    maths = re.sub(r"\\degree\b", "°", re.sub(r"\\AA\b", "Å", maths))
    return "$" + re.sub(r"(?<!\\)[%&#]|[^\0-\x7f]", symbol, maths) + "$"


def _markdown_maths(maths: str) -> str:
    """A bar would end the cell, and an angle bracket open a tag."""
    for character, command in ((r"\|", "Vert"), ("|", "vert"), ("<", "lt"), (">", "gt"), ("*", "ast")):
        maths = maths.replace(character, f"\\{command}{{}}")
    return f"${maths.strip()}$"


def _html_script(kind: str, text: str) -> str:
    return f"<sup>{text}</sup>" if kind == "^" else f"<sub>{text}</sub>"


def _columns(text: str) -> int:
    """How many columns of a terminal the text fills."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text under a header, with a `title` above and `notes` below. The first `left` columns align left."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str | None = None
    notes: Sequence[str] = ()
    left: int = 1

    def text(self) -> str:
        """For a terminal. Columns that do not fit continue in a second block, under the same row names."""
        cells = [[printable(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(_columns, column)) for column in zip(*cells, strict=True)]
        blocks: list[list[int]] = [[0]]
        for column in range(1, len(widths)):
            if len(blocks[-1]) > 1 and sum(widths[at] + 2 for at in blocks[-1]) + widths[column] > WIDTH:
                blocks.append([0])
            blocks[-1].append(column)

        def pad(cell: str, column: int) -> str:
            space = " " * (widths[column] - _columns(cell))
            return cell + space if column < self.left else space + cell

        parts = [_wrap(self.title)] if self.title else []
        for block in blocks:
            lines = ("  ".join(pad(row[column], column) for column in block).rstrip() for row in cells)
            parts.append("\n".join(line for line in lines if line))
        if self.notes:
            parts.append("\n".join(map(_wrap, self.notes)))
        return "\n\n".join(parts)

    def html(self) -> str:
        """An HTML fragment."""

        def row(cells: Sequence[str], tag: str) -> str:
            sides = ["left"] * self.left + ["right"] * len(cells)
            pairs = zip(sides, map(escape_html, cells), strict=False)
            parts = (f'<{tag} style="text-align:{side};{_CELL_STYLE}">{cell}</{tag}>' for side, cell in pairs)
            return f"<tr>{''.join(parts)}</tr>"

        title = f"<p><strong>{escape_html(self.title)}</strong></p>\n" if self.title else ""
        body = "\n".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f"\n<p>{escape_html(note)}</p>" for note in self.notes)
        return f"{title}<table>\n<thead>{row(self.header, 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>{notes}"

    def markdown(self) -> str:
        """A GitHub-flavoured Markdown table."""
        rule = [":--" if column < self.left else "--:" for column in range(len(self.header))]
        header, *rows = ([escape_markdown(cell) for cell in row] for row in [self.header, *self.rows])
        table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        title = [escape_markdown(self.title)] if self.title else []
        return "\n\n".join([*title, table, *map(escape_markdown, self.notes)])

    def latex(self) -> str:
        """A LaTeX tabular that needs no package."""
        header, *rows = ([escape_latex(cell) for cell in row] for row in [self.header, *self.rows])
        return tabular(header, rows, self.title, self.notes)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


class Tabular:
    """A result that prints as its table."""

    def table(self) -> Table:
        """The result as text cells, with `.text()`, `.html()`, `.markdown()` and `.latex()`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def _wrap(text: str) -> str:
    lines = (textwrap.fill(printable(line), WIDTH, subsequent_indent="  ") for line in text.splitlines())
    return "\n".join(lines)


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]], title: str | None, notes: Sequence[str]) -> str:
    """A tabular of cells that are LaTeX already. The title and the notes are text, and go in comments."""
    head, *body = (" & ".join(row) + r" \\" for row in [header, *rows])
    body = [line + "[3pt]" * ("^{+" in line) for line in body]  # or one row's lower error touches the next one's upper
    begin = r"\begin{tabular}{l" + "c" * (len(header) - 1) + "}"
    lines = [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    above = [f"% {printable(title)}"] if title else []
    return "\n".join([*above, *lines, *(f"% {printable(note)}" for note in notes)]) + "\n"
