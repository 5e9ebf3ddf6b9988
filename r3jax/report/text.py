"""Tables as text, in which a user's words stay words."""

import re
from collections.abc import Mapping, Sequence

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\n": " ",
}

Rows = Sequence[Mapping[str, object]]


def markdown_text(text: object) -> str:
    # An underscore inside a word is no markup, and names such as haar_wavelet stay readable.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(text).split()))


def latex_text(text: object) -> str:
    return str(text).translate(str.maketrans(_LATEX))


def markdown(rows: Rows) -> str:
    """A Markdown table with aligned columns, which reads well in a terminal too."""
    cells = [list(map(markdown_text, each)) for each in (rows[0], *(row.values() for row in rows))]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)


def latex(rows: Rows, caption: str) -> str:
    """A table for the booktabs package."""
    header, *body = (
        " & ".join(map(latex_text, each)) + r" \\"
        for each in (rows[0], *(row.values() for row in rows))
    )
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)
