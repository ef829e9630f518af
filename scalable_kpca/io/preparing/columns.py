"""Choosing a table's features and labels, by the flags or as a model had them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from ...data.names import folded, listed
from ...errors import InputError
from ...model.encoding import Encoding
from ...parallel.runner import Runner
from ..dataset import MOST_NAMES_IN_NOTE, Dataset, Roles
from ..options import Expected, ReadOptions
from ..table import FORMULAS, LABEL, SPELLED, WITH_UNITS, Selection, Table

ID_NAME = re.compile(r"(?i:(^|[ _.-])id$|^id[ _.-])|[a-z]I[dD]$")
_TIME_NAME = re.compile(r"(?i)(.*[ _.-])?(date|time|datetime|timestamp)([ _.-].*)?")
# A column that is unfit for one of these reasons may be meant as a feature, so it is an error.
_REMEDIES = {
    FORMULAS: "Open and save the file in a spreadsheet, which computes them",
    WITH_UNITS: "Save them as plain numbers in one unit",
    SPELLED: "Save them in a numeric type",
}


def _has_column(table: Table, name: str | None) -> bool:
    return name is not None and folded(name) in map(folded, table.names)


def default_ids(table: Table, *, may_be_text: bool) -> list[str]:
    """The column that names the rows without a flag: the format's, or else the first of text."""
    if table.ids or not may_be_text:
        return list(table.ids)
    texts = set(table.unfit) - table.vector_places()
    return [table.names[min(texts)]] if texts else []


def _monitored_ids(table: Table, model: Expected) -> list[str]:
    """The columns that say when an alarm was: the model's ids, or else a time, or a first label."""
    remembered = [name for name in model.encoding.id_columns if _has_column(table, name)]
    if remembered or table.ids:
        return remembered or list(table.ids)

    used = {*(model.names or ()), *(category.name for category in model.encoding.categories)}
    places = sorted(set(table.unfit) - table.vector_places())
    labels = [table.names[place] for place in places]
    labels = [name for name in labels if name not in used and name not in table.vectors]
    times = [name for name in labels if _TIME_NAME.fullmatch(name)]
    return times or [name for name in labels if table.is_named and name == table.names[0]]


def _check_weight_column(table: Table, options: ReadOptions) -> None:
    weights = options.weight_column
    if not (weights and options.model):
        return
    if weights == options.model.encoding.weight_column and not _has_column(table, weights):
        raise InputError(
            f"The model takes its weights from the column {weights!r}, which this file lacks. Name "
            "another with --weight-column, or count each row once with --no-weights."
        )


def _roles(table: Table, options: ReadOptions) -> Roles:
    _check_weight_column(table, options)
    ids = options.id_column
    if not ids:
        excluded = {folded(name) for name in options.exclude}
        defaults = default_ids(table, may_be_text=options.holds_distances)
        if options.is_monitored and options.model:
            defaults = _monitored_ids(table, options.model)
        ids = [name for name in defaults if folded(name) not in excluded]
    kept = options.keep
    if options.labels_are_optional:
        present = {folded(name) for name in [*table.names, *table.vectors]}
        ids = [name for name in ids if folded(name) in present]
        kept = [name for name in kept if folded(name) in present]

    def one_or_none(name: str | None, flag: str) -> list[str]:
        return [] if name is None else table.spelled([name], f"{flag} names")

    roles = Roles(
        ids=table.spelled(ids, "--id-column names"),
        kept=table.spelled(kept, "--keep names"),
        categorical=table.spelled(options.categorical, "--categorical names"),
        weight=one_or_none(options.weight_column, "--weight-column"),
        color=one_or_none(options.color, "--color"),
        target=one_or_none(options.target, "--target"),
    )
    if set(roles.target) & set(roles.categorical):
        raise InputError("The target cannot be a feature too. Leave it out of --categorical.")
    return roles


def unfit_by_default(table: Table, flagged: set[int]) -> dict[int, str]:
    """By place, why a column is no feature. Flags have taken or excluded the `flagged` places.

    Where one column holds vectors, such as embeddings, the few beside it only describe them.
    """
    if not table.worth:
        return dict(table.unfit)
    plain = [place for place in range(len(table.names)) if place not in table.unfit]
    measured = [
        place for place in plain if place not in flagged and not ID_NAME.search(table.names[place])
    ]
    dominant = [
        name
        for name, worth in table.worth.items()
        if worth > len(measured) and not flagged.issuperset(table.places([name]))
    ]
    if not dominant:
        return dict(table.unfit)
    if len(dominant) > 1:
        raise InputError(f"{listed(dominant)} could each be the features. Name one with --columns.")

    name = dominant[0]
    entries = set(table.vectors.get(name, ()))
    if not entries:
        raise InputError(
            f"{name!r} holds numbers, but not as one list for each row. Flatten it, or leave it "
            "out with --exclude."
        )
    others = {place: why for place, why in table.unfit.items() if place not in entries}
    return others | dict.fromkeys(plain, f"beside the vectors in {name}")


def _features_by_position(table: Table, encoding: Encoding) -> list[int] | None:
    """The positions that a model's features had, if this table is laid out like its file."""
    positions = encoding.positions or ()
    n_labels = list(table.unfit.values()).count(LABEL)
    if encoding.n_file_columns not in (len(table.names_in_file), len(table.names) - n_labels):
        return None
    if any(table.unfit.get(place) == LABEL for place in positions):
        return None
    return list(positions)


def _features_of_model(table: Table, model: Expected) -> list[int] | None:
    """The places of the model's features, or None if neither names nor positions tell them."""
    if model.names is None or not table.is_named:
        return _features_by_position(table, model.encoding)

    features = table.places(model.names, "the model was fitted on")
    for name, places in table.vectors.items():
        used = sorted(set(features) & set(places))
        # A model that uses only the start of each list was fitted on shorter ones.
        if 0 < len(used) < len(places) and used == places[: len(used)]:
            raise InputError(
                f"The lists in {name!r} hold {len(places)} values, but the model was fitted on "
                f"{len(used)}. Fit again, or name the ones to use with --columns."
            )
    return features


def _excluded(table: Table, roles: Roles, options: ReadOptions) -> dict[int, str]:
    """By place, why a column is excluded: by a flag, or because it was the model's weights."""
    excluded = dict.fromkeys(table.places(options.exclude, "--exclude names"), "excluded")
    if options.model and not roles.weight:
        weights = options.model.encoding.weight_column
        if _has_column(table, weights):
            excluded |= dict.fromkeys(table.places([str(weights)]), "the weights")
    return excluded


def _check_none_excluded(table: Table, features: list[int], options: ReadOptions) -> None:
    places = sorted(set(features) & set(table.places(options.exclude)))
    if places:
        raise InputError(
            f"--exclude names {listed([table.names[place] for place in places])}, which the model "
            "needs. Leave out the flag, or pass it to kpca fit for a model without these."
        )


def _check_none_in_doubt(table: Table, unfit: dict[int, str], flagged: set[int]) -> None:
    for place, why in unfit.items():
        if why in _REMEDIES and place not in flagged:
            name = table.names[place]
            raise InputError(
                f"Column {name!r} holds {why}. {_REMEDIES[why]}, or leave it out with "
                f"--exclude {shlex.quote(name)}."
            )


def _features(
    table: Table, roles: Roles, excluded: dict[int, str], options: ReadOptions
) -> tuple[list[int], dict[int, str]]:
    """The places of the numeric features and, by place, why other columns are unfit."""
    not_numeric = {*table.places([*roles.categorical, *roles.weight, *roles.target]), *excluded}
    if options.columns is not None:
        asked = table.places(options.columns, "--columns names")
        return [place for place in asked if place not in not_numeric], dict(table.unfit)
    if options.model:
        known = _features_of_model(table, options.model)
        if known is not None:
            _check_none_excluded(table, known, options)
            return known, dict(table.unfit)

    flagged = {*table.places(roles.carried), *not_numeric}
    unfit = unfit_by_default(table, flagged)
    if not options.model:
        _check_none_in_doubt(table, unfit, flagged)
    places = range(len(table.names))
    return [place for place in places if place not in unfit and place not in flagged], unfit


def _select(table: Table, options: ReadOptions) -> tuple[Selection, dict[int, str]]:
    """The columns to read and, by place, why each of the others is left out."""
    names = table.names
    model = options.model
    roles = _roles(table, options)
    excluded = _excluded(table, roles, options)
    features, unfit = _features(table, roles, excluded, options)
    if not (features or roles.categorical):
        raise InputError(
            f"No numeric column was found among: {listed(names)}. If the numbers were misread, "
            "set --separator, --decimal or --encoding. If they are text, or set aside by another "
            "flag, use --categorical or --columns."
        )

    used = {*features, *table.places(roles.labels)}
    # A column with the text of vectors is not reported, since its entries are columns too.
    used |= {place for place, name in enumerate(names) if name in table.vectors}
    reasons = unfit | excluded
    left_out = {
        place: reasons.get(place, "not asked for")
        for place in range(len(table.names_in_file))
        if place not in used
    }
    unknown = [names[place] for place in left_out if place not in reasons]
    if unknown and model and model.takes_amounts and options.columns is None:
        raise InputError(
            f"The model lacks {listed(unknown)}, and its distance depends on all of a row. "
            "Fit again with these as zeros, or ignore them with --exclude."
        )

    is_by_name = options.columns is not None or bool(model and model.names and table.is_named)
    return Selection(features, [names[place] for place in features], roles, is_by_name), left_out


def _as_notes(remarks: Mapping[int, str], names: list[str]) -> list[str]:
    """One note for each distinct remark, with the columns that it is made about."""
    columns: dict[str, list[str]] = {}
    for place, remark in remarks.items():
        columns.setdefault(remark, []).append(names[place])
    return [f"{remark}: {listed(about, MOST_NAMES_IN_NOTE)}." for remark, about in columns.items()]


def read_columns(table: Table, options: ReadOptions, runner: Runner) -> Dataset:
    selection, left_out = _select(table, options)
    dataset = table.read(selection, runner)

    weights = selection.roles.weight
    encoding = Encoding(
        weight_column=weights[0] if weights else None, id_columns=list(selection.roles.ids)
    )
    if table.is_named:
        dataset = replace(dataset, rows=replace(dataset.rows, column_names=dataset.names))
    elif dataset.names != table.names_in_file:
        # A choice among columns without names can be repeated only by their positions.
        encoding = encoding._replace(
            positions=table.places(dataset.names), n_file_columns=len(table.names_in_file)
        )

    remarks = {place: f"Left out ({why})" for place, why in left_out.items()}
    for place in selection.features:
        if place in table.remarks:
            remarks[place] = table.remarks[place]
    notes = [*table.notes, *_as_notes(remarks, table.names), *dataset.notes]
    return replace(dataset, notes=notes, encoding=encoding)
