"""Choosing a table's features and labels, by the flags or as a model had them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from ...data.names import folded, listed
from ...errors import InputError
from ...model.encoding import Encoding
from ...parallel.runner import Runner
from ..dataset import Dataset, Roles
from ..options import Expected, ReadOptions
from ..table import FORMULAS, LABEL, SPELLED, WITH_UNITS, Selection, Table

ID_NAME = re.compile(r"(?i:(^|[ _.-])id$|^id[ _.-])|[a-z]I[dD]$")
_IN_DOUBT = {  # reasons for which a column is neither read nor left out unasked
    FORMULAS: "Open and save the file in a spreadsheet, which computes them",
    WITH_UNITS: "Save them as plain numbers in one unit",
    SPELLED: "Save them in a numeric type",
}


def _has_column(table: Table, name: str | None) -> bool:
    return name is not None and folded(name) in map(folded, table.names)


def own_ids(table: Table, *, may_be_text: bool) -> list[str]:
    """The column that names the rows without a flag: the format's, or else the first of text."""
    texts = sorted({*table.unfit} - table.vector_places()) if may_be_text else []
    return [*table.ids] or [table.names[place] for place in texts[:1]]


def _roles(table: Table, options: ReadOptions) -> Roles:
    weights = options.weight_column
    is_remembered = options.model and weights == options.model.encoding.weight_column
    if weights and is_remembered and not _has_column(table, weights):
        raise InputError(
            f"The model takes its weights from the column {weights!r}, which this file lacks. Name "
            "another with --weight-column, or count each row once with --no-weights."
        )
    excluded = {*map(folded, options.exclude)}
    unasked = own_ids(table, may_be_text=options.holds_distances)
    ids = options.id_column or [name for name in unasked if folded(name) not in excluded]
    kept = options.keep
    if options.labels_are_optional:
        own = {*map(folded, [*table.names, *table.vectors])}
        ids, kept = ([name for name in each if folded(name) in own] for each in (ids, kept))
    flags = {"--id-column": ids, "--keep": kept, "--categorical": options.categorical}
    single = {"--weight-column": options.weight_column, "--color": options.color}
    for flag, name in (single | {"--target": options.target}).items():
        flags[flag] = () if name is None else [name]
    roles = Roles(*(table.spelled(names, f"{flag} names") for flag, names in flags.items()))
    if set(roles.target) & set(roles.categorical):
        raise InputError("The target cannot be a feature too. Leave it out of --categorical.")
    return roles


def unfit_by_default(table: Table, aside: set[int]) -> dict[int, str]:
    """Where one column holds vectors, such as embeddings, the few beside it only describe them."""
    if not table.worth:
        return dict(table.unfit)
    plain = [n for n in range(len(table.names)) if n not in table.unfit]
    n_measured = sum(n not in aside and not ID_NAME.search(table.names[n]) for n in plain)
    weighty = [name for name, worth in table.worth.items() if worth > n_measured]
    if not (weighty := [name for name in weighty if not aside >= {*table.places([name])}]):
        return dict(table.unfit)
    if len(weighty) > 1:
        raise InputError(f"{listed(weighty)} could each be the features. Name one with --columns.")
    if not (own := {*table.vectors.get(name := weighty[0], ())}):
        raise InputError(
            f"{name!r} holds numbers, but not as one list for each row. Flatten it, or leave it "
            "out with --exclude."
        )
    others = {n: why for n, why in table.unfit.items() if n not in own}
    return others | dict.fromkeys(plain, f"beside the vectors in {name}")


def _of_the_model(table: Table, model: Expected) -> list[int] | None:
    """None if its columns can only be taken to be the usual ones."""
    if model.names is None or not table.is_named:
        positions = model.encoding.positions or ()
        width = model.encoding.n_file_columns
        n_labels = [*table.unfit.values()].count(LABEL)
        widths = (len(table.own_names), len(table.names) - n_labels)
        is_alike = width in widths and LABEL not in map(table.unfit.get, positions)
        return [*positions] if is_alike else None
    features = table.places(model.names, "the model was fitted on")
    for name, places in table.vectors.items():
        used = sorted({*features} & {*places})
        if used and used == places[: min(len(used), len(places) - 1)]:
            raise InputError(
                f"The lists in {name!r} hold {len(places)} values, but the model was fitted on "
                f"{len(used)}. Fit again, or name the ones to use with --columns."
            )
    return features


def _select(table: Table, options: ReadOptions) -> tuple[Selection, dict[int, str]]:
    """With the reason for each column that is left out."""
    names = table.names
    roles = _roles(table, options)
    model = options.model
    excluded = dict.fromkeys(table.places(options.exclude, "--exclude names"), "excluded")
    if model and not roles.weight and _has_column(table, model.encoding.weight_column):
        excluded |= dict.fromkeys(table.places([str(model.encoding.weight_column)]), "the weights")
    not_numeric = {*table.places([*roles.categorical, *roles.weight, *roles.target]), *excluded}
    aside = {*table.places(roles.carried), *not_numeric}
    unfit = dict(table.unfit)
    if options.columns is not None:
        asked = table.places(options.columns, "--columns names")
        features = [place for place in asked if place not in not_numeric]
    elif model and (known := _of_the_model(table, model)) is not None:
        features = known
    else:
        unfit = unfit_by_default(table, aside)
        features = [n for n in range(len(names)) if n not in unfit and n not in aside]
        for place, why in unfit.items():
            if why in _IN_DOUBT and place not in aside and not model:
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
    used = {*features, *table.places(roles.labels)}
    reasons = unfit | excluded
    used |= {place for place, name in enumerate(names) if name in table.vectors}  # as their text
    left_out = {
        n: reasons.get(n, "not asked for") for n in range(len(table.own_names)) if n not in used
    }
    unknown = [names[place] for place in left_out if place not in reasons]
    if unknown and model and model.takes_amounts and options.columns is None:
        raise InputError(
            f"The model lacks {listed(unknown)}, and its distance depends on all of a row. "
            "Fit again with these as zeros, or ignore them with --exclude."
        )
    is_by_name = options.columns is not None or bool(model and model.names and table.is_named)
    return Selection(features, [names[n] for n in features], roles, is_by_name), left_out


def _grouped(remarks: Mapping[int, str], names: list[str]) -> list[str]:
    return [
        f"{remark}: {listed([names[n] for n, own in remarks.items() if own == remark], 30)}."
        for remark in dict.fromkeys(remarks.values())
    ]


def read_columns(table: Table, options: ReadOptions, runner: Runner) -> Dataset:
    selection, left_out = _select(table, options)
    dataset = table.read(selection, runner)
    encoding = Encoding()
    remarks = {place: f"Left out ({why})" for place, why in left_out.items()}
    remarks |= {n: table.remarks[n] for n in selection.features if n in table.remarks}
    if table.is_named:
        dataset = replace(dataset, rows=replace(dataset.rows, column_names=dataset.names))
    elif dataset.names != table.own_names:  # such a choice can only be repeated by position
        places = table.places(dataset.names)
        width = len(table.own_names)
        encoding = Encoding(positions=places, n_file_columns=width)
    encoding = encoding._replace(weight_column=next(iter(selection.roles.weight), None))
    notes = [*table.notes, *_grouped(remarks, table.names), *dataset.notes]
    return replace(dataset, notes=notes, encoding=encoding)
