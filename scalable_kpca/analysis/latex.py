"""A table for a paper, in the style of booktabs."""

import re

import pandas as pd

_SPELLED = {"\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\^{}", "²": "$^2$"}
_SPELLED |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"}
_ESCAPES = str.maketrans({each: f"\\{each}" for each in "&%$#_{}"} | _SPELLED)


def _cell(text: str) -> str:
    if number := re.fullmatch(r"(~?)(\d\.\d)e([+-]\d+)", text):
        mark, digits, power = number.groups()
        value = rf"{digits} \times 10^{{{int(power)}}}" if float(digits) else "0"
        return "$" + r"{\sim}" * bool(mark) + value + "$"
    return text.translate(_ESCAPES)


def latex_table(cells: pd.DataFrame, caption: str) -> str:
    """The index becomes the first columns, in which a label that repeats is left out."""
    rows = cells.reset_index()
    n_labels = cells.index.nlevels
    rows.iloc[:, 0] = rows.iloc[:, 0].mask(rows.iloc[:, 0].duplicated(), "")
    stacked = (r"\shortstack{" + _cell(name).replace(" ", r"\\") + "}" for name in cells)
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{caption.translate(_ESCAPES)}}}",
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{{'l' * n_labels}{'r' * cells.shape[1]}}}",
        r"\toprule",
        " & ".join(["solver", *[""] * (n_labels - 1), *stacked]) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in rows.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
