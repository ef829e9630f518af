"""A table for a paper, in the style of booktabs."""

import re

import pandas as pd

_ESCAPES = str.maketrans(
    {
        "&": r"\&",
        "%": r"\%",
        "$": r"\$",
        "#": r"\#",
        "_": r"\_",
        "{": r"\{",
        "}": r"\}",
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\^{}",
        "²": "$^2$",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "[": "{[}",
        "*": "{*}",
    }
)


def _cell(text: str) -> str:
    """A number such as ~1.2e-03 is set as mathematics, and any other text is escaped."""
    number = re.fullmatch(r"(~?)(\d\.\d)e([+-]\d+)", text)
    if number is None:
        return text.translate(_ESCAPES)
    tilde, digits, power = number.groups()
    mark = r"{\sim}" if tilde else ""
    value = rf"{digits} \times 10^{{{int(power)}}}" if float(digits) else "0"
    return f"${mark}{value}$"


def _stacked(heading: str) -> str:
    """The heading with one word on each line."""
    return r"\shortstack{" + _cell(heading).replace(" ", r"\\") + "}"


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def latex_table(cells: pd.DataFrame, caption: str) -> str:
    """A table whose first columns are the index. A solver's name is given only in its first row."""
    rows = cells.reset_index()
    names = rows.iloc[:, 0]
    rows.iloc[:, 0] = names.mask(names.duplicated(), "")
    body = [_line([_cell(text) for text in row]) for row in rows.to_numpy()]

    n_labels = cells.index.nlevels
    headings = ["solver"] + [""] * (n_labels - 1) + [_stacked(name) for name in cells]
    alignments = "l" * n_labels + "r" * cells.shape[1]
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{caption.translate(_ESCAPES)}}}",
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _line(headings),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
