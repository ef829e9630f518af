"""Comments and directives above a table, and the names of columns that they give."""

import re

from .records import Splitter

# Any of these may start a comment above a table. Further down, only # does.
MARKS = "#@%!/"

# PLUMED, Zeek and the logs of the W3C list the names of the columns in such a comment.
_FIELDS = re.compile(r"(?i)\W+(?:fields|columns|variables)\b *[:=]?\s*(.+)")
# Grace, and so GROMACS, names the first column as an axis and each of the others in a legend.
_AXIS = re.compile(r'@ *xaxis +label +"(.*)"')
_LEGEND = re.compile(r'@ *(?:s\d+ +legend|legend string \d+) +"(.*)"')
# The header of QIIME looks like a comment, and true comments may follow it.
_QIIME_HEADER = re.compile(r"(?i)#sample ?id\b")


def _marked_top(lines: list[str]) -> list[str]:
    """The first lines, as long as each is blank or starts with a mark."""
    top = []
    for line in lines:
        is_marked_or_blank = line[0] in MARKS or not line.strip()
        if not is_marked_or_blank or _QIIME_HEADER.match(line):
            break
        top.append(line)
    return top


def preamble_length(lines: list[str], splitter: Splitter) -> int:
    """How many lines of comments and directives are above the table."""
    top = _marked_top(lines)
    length = 0
    for number, line in enumerate(top, start=1):
        if splitter.is_comment(line, MARKS):
            length = number

    # A directive that follows others may happen to have as many words as a row.
    if length > 0 and top[length - 1].startswith("@"):
        length += len([line for line in top[length:] if line.startswith("@")])
    return length


def _captured(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    return [match[1] for match in map(pattern.match, lines) if match]


def _ways_to_split(text: str, separator: str) -> list[list[str]]:
    """The lists of names that a comment could be, with the likeliest first."""
    text = text.strip().replace('"', "")
    separators = [separator]
    if separator == " ":
        # Names that hold spaces need some other separator than the numbers below them.
        separators += [",", "\t"]
    at_wide_gaps = re.split(r"\s{2,}", text)
    return [*(Splitter(each).split(text) for each in separators), at_wide_gaps]


def names_in(comments: list[str], splitter: Splitter, has_row_names: bool) -> list[str] | None:
    """A name for each column, from legends, a line of fields or the last comment, or else None."""
    if splitter.width < 2:
        return None

    axis = _captured(_AXIS, comments)[:1] or ["x"]
    from_legends = axis + _captured(_LEGEND, comments)

    texts = _captured(_FIELDS, comments)
    with_words = [line for line in comments if re.search(r"\w", line) and line[0] != "@"]
    if with_words:
        texts.append(with_words[-1].lstrip(MARKS))
    from_texts = [names for text in texts for names in _ways_to_split(text, splitter.separator)]

    candidates = [from_legends, *from_texts]
    if has_row_names:
        candidates += [["", *names] for names in from_texts]
    return next((names for names in candidates if len(names) == splitter.width), None)
