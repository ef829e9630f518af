"""Choosing the feature columns of a table, and saying what was chosen."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..data.names import find, folded, listed
from ..errors import InputError
from ..model.encoding import Encoding
from .options import ReadOptions

ID_NAME = re.compile(r"(?i:(^|[ _.-])id$|^id[ _.-])|[a-z]I[dD]$")
FORMULAS, WITH_UNITS, SPELLED = "formulas without values", "numbers with units", "numbers as text"
_IN_DOUBT = {  # reasons for which a column is neither read nor left out unasked
    FORMULAS: "Open and save the file in a spreadsheet, which computes them",
    WITH_UNITS: "Save them as plain numbers in one unit",
    SPELLED: "Save them in a numeric type",
}


class Roles(NamedTuple):
    """The columns that are read beside the numeric features, as the file names them."""

    ids: Sequence[str] = ()
    kept: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: Sequence[str] = ()  # one or none
    color: Sequence[str] = ()  # the same
    target: Sequence[str] = ()  # the same
    unmatched: Mapping[str, Any] = {}  # before transposing, the options that must mean rows

    @property
    def carried(self) -> list[str]:
        return list(dict.fromkeys([*self.ids, *self.kept]))

    @property
    def labels(self) -> list[str]:
        others = *self.categorical, *self.weight, *self.color, *self.target
        return list(dict.fromkeys([*self.carried, *others]))


@dataclass
class Selection:
    names: list[str]
    features: list[int]
    roles: Roles
    left_out: dict[int, str]  # position: why
    is_named: bool

    @property
    def encoding(self) -> Encoding:
        """A choice among columns without names can only be repeated by position."""
        if self.is_named or self.features == [*range(len(self.names))]:
            return Encoding()
        return Encoding(positions=self.features, n_file_columns=len(self.names))

    def notes(self) -> list[str]:
        notes = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = [self.names[place] for place, why in self.left_out.items() if why == reason]
            notes.append(f"Left out ({reason}): {listed(names, 30)}.")
        return notes


def _before_transposing(
    names: list[str], unfit: dict[int, str], options: ReadOptions
) -> tuple[ReadOptions, dict[str, Any]]:
    """The options that concern the file's own columns, and those that concern its rows."""
    own = set(map(folded, names))
    of_samples = options.columns and own.issuperset(map(folded, options.columns))
    later = {
        "columns": None if of_samples else options.columns,
        "exclude": [name for name in options.exclude if folded(name) not in own],
    }
    earlier = options.model.encoding if options.model else Encoding()
    name_column = [name for name in earlier.name_column if folded(name) in own]
    # Numbers can name the features too, and a column of text is then only a description.
    guessed = [*filter(ID_NAME.search, names[:1]), *(names[place] for place in sorted(unfit))]
    now = ReadOptions(
        columns=options.columns if of_samples else None,
        exclude=[name for name in (*options.exclude, *earlier.not_samples) if folded(name) in own],
        id_column=options.id_column or name_column or guessed[:1],
    )
    return now, later


def select(
    names: list[str],
    unfit: dict[int, str],
    named: bool,
    options: ReadOptions,
    vectors: Mapping[str, list[int]] = {},
) -> Selection:
    """`unfit` says why a column is no feature by default; `named`, whether names are the file's.

    Each of `vectors` is one name for several columns.
    """
    known = [*names, *vectors]
    later: dict[str, Any] = {}
    if options.transpose:
        options, later = _before_transposing(names, unfit, options)

    def resolved(wanted: Sequence[str | None], flag: str) -> list[str]:
        given = [name for name in wanted if name is not None]
        if options.labels_are_optional and flag in ("--id-column", "--keep"):
            given = [name for name in given if folded(name) in map(folded, known)]
        return [known[n] for n in find(given, known, f"{flag} names")] if given else []

    def places(wanted: Sequence[str], whose: str) -> list[int]:
        found = find(wanted, known, whose) if wanted else []
        return [p for n in found for p in (vectors[known[n]] if n >= len(names) else [n])]

    roles = Roles(
        resolved(options.id_column, "--id-column"),
        resolved(options.keep, "--keep"),
        resolved(options.categorical, "--categorical"),
        resolved([options.weight_column], "--weight-column"),
        resolved([options.color], "--color"),
        resolved([options.target], "--target"),
        later,
    )
    if set(roles.target) & set(roles.categorical):
        raise InputError("The target cannot be a feature too. Leave it out of --categorical.")
    not_numeric = {*places([*roles.categorical, *roles.weight, *roles.target], "")}
    aside = {*places(roles.carried, "")} | not_numeric
    excluded = dict.fromkeys(places(options.exclude, "--exclude names"), "excluded")
    earlier = options.model.encoding if options.model else Encoding()
    if options.columns is not None:
        features = places(options.columns, "--columns names")
        features = [p for p in features if p not in excluded and p not in not_numeric]
    elif options.model_columns is not None and named:
        features = places(options.model_columns, "the model was fitted on")
    elif earlier.positions is not None and earlier.n_file_columns == len(names):
        features = list(earlier.positions)
    else:
        unused = {*unfit, *aside, *excluded}
        features = [place for place in range(len(names)) if place not in unused]
        for place, why in unfit.items():
            if why in _IN_DOUBT and place not in {*aside, *excluded} and not options.model:
                raise InputError(
                    f"Column {names[place]!r} holds {why}. {_IN_DOUBT[why]}, or leave it out with "
                    f"--exclude {shlex.quote(names[place])}."
                )
    if not (features or roles.categorical):
        raise InputError(
            f"No numeric column was found among: {listed(names)}. If the numbers were misread, "
            "set --separator, --decimal or --encoding. If they are text, or set aside by another "
            "flag, use --categorical or --columns."
        )
    reasons = dict.fromkeys(range(len(names)), "not asked for") | unfit | excluded
    used = {*features, *aside, *places(roles.color, "")}
    left_out = {place: why for place, why in reasons.items() if place not in used}
    unknown = [names[place] for place in left_out if place not in unfit | excluded]
    if unknown and options.model and options.model.takes_amounts and options.columns is None:
        raise InputError(
            f"The model lacks {listed(unknown)}, and its distance depends on all of a row. "
            "Fit again with these as zeros, or ignore them with --exclude."
        )
    return Selection(names, features, roles, left_out, named)
