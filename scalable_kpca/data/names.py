"""The names of columns: made unique, matched loosely, and listed in messages."""

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import InputError

# A message cuts a name this long, or one that cannot be printed, to the shorter length.
_LONG_NAME = 60
_CUT_NAME = 57
_MOST_LISTED_COLUMNS = 40


def _shown(name: str) -> str:
    if name.isprintable() and len(name) < _LONG_NAME:
        return name
    return repr(name[:_CUT_NAME])


def listed(names: Sequence[str], most: int = 12) -> str:
    text = ", ".join(_shown(name) for name in names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def folded(name: str) -> str:
    """A name without letter case, padding, a comment's mark, or zeros at the end of a number."""
    name = " ".join(name.split()).casefold().removeprefix("#")
    return re.sub(r"^(\d+)(?:\.0*|(\.\d*[1-9])0*)$", r"\1\2", name)


def unique_names(names: Sequence[str]) -> list[str]:
    """Names without padding. A blank one becomes its position, and a repeat gets a suffix."""
    seen: Counter[str] = Counter()
    result = []
    for position, raw in enumerate(names):
        name = " ".join(raw.split()) or f"column_{position + 1}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return result


def find(wanted: Sequence[str], names: Sequence[str], whose: str) -> list[int]:
    """Positions of the wanted names: exactly, or else apart from letter case and padding."""
    exact = {name: position for position, name in enumerate(names)}
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]

    # A column that has one wanted name exactly can match no other.
    claimed = set(wanted)
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if name not in claimed:
            loose.setdefault(folded(name), []).append(position)
    matches = {
        name: [exact[name]] if name in exact else loose.get(folded(name), []) for name in wanted
    }

    absent = [name for name in wanted if not matches[name]]
    if absent:
        raise InputError(
            f"The data has no column {listed(absent)}, which {whose}. "
            f"Its columns are: {listed(names, _MOST_LISTED_COLUMNS)}."
        )
    n_uses = Counter(places[0] for places in matches.values())
    unclear = [name for name, places in matches.items() if len(places) > 1 or n_uses[places[0]] > 1]
    if unclear:
        raise InputError(
            f"Several columns match {listed(unclear)} apart from letter case or padding. Give "
            "the columns exactly those names."
        )
    return [matches[name][0] for name in wanted]
