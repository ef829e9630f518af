"""The names of columns: made unique, matched loosely, and listed in messages."""

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import InputError


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [
        name if name.isprintable() and len(name) < 60 else repr(name[:57]) for name in names[:most]
    ]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def folded(name: str) -> str:
    """Without letter case, padding, a comment's mark, or zeros at the end of a number."""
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
    loose: dict[str, list[int]] = {}
    claimed = set(wanted)  # a column that has one wanted name exactly serves no other
    for position, name in enumerate(names):
        if name not in claimed:
            loose.setdefault(folded(name), []).append(position)
    found = [[exact[name]] if name in exact else loose.get(folded(name), []) for name in wanted]
    if absent := [name for name, places in zip(wanted, found, strict=True) if not places]:
        raise InputError(
            f"The data has no column {listed(absent)}, which {whose}. "
            f"Its columns are: {listed(names, 40)}."
        )
    matches = dict(zip(wanted, found, strict=True))
    n_uses = Counter(places[0] for places in matches.values())
    if unclear := [name for name, own in matches.items() if len(own) > 1 or n_uses[own[0]] > 1]:
        raise InputError(
            f"Several columns match {listed(unclear)} apart from letter case or padding. Give "
            "the columns exactly those names."
        )
    return [places[0] for places in found]
