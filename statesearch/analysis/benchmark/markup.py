"""A table of results as Markdown or LaTeX, in which names stay text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from statesearch.output.text import printable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


class Cell(NamedTuple):
    """A figure, which is bold if it is the best, and what follows it."""

    figure: str
    is_best: bool = False
    rest: str = ""


Row = tuple[str, Sequence[Cell]]


def markdown(headings: Sequence[str], rows: Sequence[Row], note: str) -> str:
    def escape(name: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(name))

    lines = [[*map(escape, headings)], ["---", *["--:"] * (len(headings) - 1)]]
    lines += [_cells(row, escape, "**{}**") for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + (note and f"\n{escape(note)}\n")


def latex(headings: Sequence[str], rows: Sequence[Row], note: str) -> str:
    """A `tabular` that needs no package. A rule sets the last row apart."""

    def escape(name: str) -> str:
        return printable(name).translate(str.maketrans(_LATEX))

    cells = [[*map(escape, headings)], *(_cells(row, escape, r"\textbf{{{}}}") for row in rows)]
    heading, *body, last = (" & ".join(line) + r" \\" for line in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}"
    rule = r"\hline"
    below = [rf"\multicolumn{{{len(headings)}}}{{l}}{{\footnotesize {escape(note)}}} \\"] * bool(
        note
    )
    lines = [begin, rule, heading, rule, *body, rule, last, rule, *below, r"\end{tabular}", ""]
    return "\n".join(lines)


def _cells(row: Row, escape: Callable[[str], str], bold: str) -> list[str]:
    name, cells = row
    figures = [
        (bold.format(it.figure) if it.is_best else it.figure) + escape(it.rest) for it in cells
    ]
    return [escape(name), *figures]
