"""Comments and directives above a table, and the names of columns that they give."""

import re
from itertools import takewhile

from .records import Splitter

MARKS = "#@%!/"
_FIELDS = re.compile(r"(?i)\W+(?:fields|columns|variables)\b *[:=]?\s*(.+)")  # PLUMED, W3C, Zeek
_LEGEND = re.compile(r'@ *(?:s\d+ +legend|legend string \d+) +"(.*)"')  # Grace, and so GROMACS
_QIIME_HEADER = re.compile(r"(?i)#sample ?id\b")  # Comments may follow it.
_AXIS = re.compile(r'@ *xaxis +label +"(.*)"')


def preamble_length(lines: list[str], splitter: Splitter) -> int:
    """Of the first lines, which start with a mark. Further down, only # starts a comment."""
    top = list(takewhile(lambda line: line[0] in MARKS or not line.strip(), lines))
    top = list(takewhile(lambda line: not _QIIME_HEADER.match(line), top))
    are_comments = [splitter.is_comment(line, MARKS) for line in top]
    count = max((n for n, is_comment in enumerate(are_comments, 1) if is_comment), default=0)
    # A directive may happen to have as many words as a row.
    are_directives = count and top[count - 1][0] == "@"
    return count + sum(line[0] == "@" for line in top[count:] if are_directives)


def names_in(comments: list[str], splitter: Splitter, has_row_names: bool) -> list[str] | None:
    """Those of a line of fields, of legends, or of the last comment, if there is one a column."""
    fields = [found[1] for line in comments if (found := _FIELDS.match(line))]
    axis = [found[1] for line in comments if (found := _AXIS.match(line))]
    legends = [found[1] for line in comments if (found := _LEGEND.match(line))]
    wordy = [line for line in comments if re.search(r"\w", line) and line[0] != "@"]
    readings = [[*(axis[:1] or ["x"]), *legends]]
    for text in [*fields, *(line.lstrip(MARKS) for line in wordy[-1:])]:
        text = text.strip().replace('"', "")
        separators = (splitter.separator, ",", "\t", " ")
        readings += [
            Splitter(each).split(text) for each in separators[: 1 + 3 * (splitter.separator == " ")]
        ]
        readings.append(re.split(r"\s{2,}", text))
    readings += [["", *names] for names in readings[1:] if has_row_names]
    return next((names for names in readings if len(names) == splitter.width > 1), None)
