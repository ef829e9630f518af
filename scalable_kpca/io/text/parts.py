"""The files of one text table, parsed in parallel into scratch files and read as one dataset."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.arrays import FLOAT64
from ...data.inputs import RawFile
from ...data.names import find, listed
from ...errors import InputError
from ...model.encoding import USUAL_MISSING
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ..dataset import Dataset, Roles
from ..plain_text import PlainText
from ..scratch import Scratch
from ..sniffing.ending import end_of_data
from ..table import Reader, Selection
from .blocks import TextFile, cut
from .parsing import Parsed, Parser, name_as_floats, name_as_integers

# In a categorical column, "None" is more often a level than a missing value.
_MISSING_LEVELS = [spelling for spelling in USUAL_MISSING if spelling != "None"]
_CHARACTERS_IN_NOTE = 40


class Part(NamedTuple):
    """One file of a table. Its keys are the columns that the names of its folders give it."""

    file: TextFile
    plain: PlainText
    keys: dict[str, str]


class _Block(NamedTuple):
    """A span of a file's bytes, and the scratch file that its rows are written to."""

    file: TextFile
    span: slice
    target: str


def _positions(wanted: list[str], first: TextFile, part: Part) -> dict[str, int]:
    """Where these of the first file's columns are in a part."""
    file = part.file
    if file.dialect.has_header and first.dialect.has_header:
        names = file.dialect.names
        whose = f"{first.shown} has and {file.shown} must have too"
    elif file.dialect.has_header or len(file.dialect.names) != len(first.dialect.names):
        raise InputError(
            f"{file.shown} has other columns than {first.shown}: {listed(file.dialect.names)}. "
            "Give every part the same header, or name only some of them with a pattern."
        )
    else:
        names = first.dialect.names
        whose = ""
    positions = find(wanted, [*names, *part.keys, *file.dialect.entries], whose)
    return dict(zip(wanted, positions, strict=True))


def _parser(part: Part, first: TextFile, selection: Selection, maybe_empty: set[str]) -> Parser:
    labels = selection.roles.labels
    position = _positions([*selection.names, *labels], first, part)
    entries = part.file.dialect.entries
    return Parser(
        part.file,
        features=[position[name] for name in selection.names],
        lenient=[position[name] for name in maybe_empty if name in position],
        labels={name: position[name] for name in labels},
        constants=part.keys,
        entries={position[name]: entries[name] for name in entries if name in position},
    )


def _numeric_labels(roles: Roles, parsed: list[Parsed]) -> dict[str, str]:
    """For each label that is numbers in every block, the name under which those are stored."""
    in_every_block = set.intersection(*(set(each.stored) for each in parsed))
    stored_as = {}
    for name in set(roles.labels) - set(roles.ids) - set(roles.categorical):
        if name_as_integers(name) in in_every_block:
            stored_as[name] = name_as_integers(name)
        elif name_as_floats(name) in in_every_block:
            stored_as[name] = name_as_floats(name)
    return stored_as


def _dataset(blocks: list[_Block], parsed: list[Parsed], selection: Selection) -> Dataset:
    stored_as = _numeric_labels(selection.roles, parsed)
    readers = []
    for block, found in zip(blocks, parsed, strict=True):
        values = RawFile(block.target, 0, (found.n_rows, len(selection.names)), FLOAT64, "F")
        locate = partial(block.file.locate, block.span)
        readers.append(Reader(Scratch(values, stored_as), found.n_rows, locate))
    return selection.dataset(readers, FLOAT64)


def parse_parts(parts: list[Part], scratch: Path, selection: Selection, runner: Runner) -> Dataset:
    """The selected columns of all parts, without those that prove to hold no numbers."""
    first = parts[0].file
    maybe_empty = set()
    if not selection.is_by_name:
        maybe_empty = {first.dialect.names[column] for column in first.dialect.blank}

    blocks: list[_Block] = []
    jobs = []
    notes = []
    for part in parts:
        file = part.file
        parser = runner.broadcast(_parser(part, first, selection, maybe_empty))
        end, closing = end_of_data(file.path, file.dialect, file.options.skip_footer)
        for line in closing:
            notes.append(
                f"{line[:_CHARACTERS_IN_NOTE]!r} looks like a total or a closing line of "
                f"{file.shown}, and is left out. --skip-footer 0 keeps it."
            )
        for span in cut(part.plain, file.dialect.data_offset, end, runner):
            target = str(scratch / f"part-{len(blocks)}")
            blocks.append(_Block(file, span, target))
            jobs.append(job(Parser.parse, parser, span, target))
    parsed = runner.run(jobs, "parsing the text")
    dataset = _dataset(blocks, parsed, selection)

    n_rows = dataset.rows.n_rows
    n_declared = first.dialect.n_declared
    if len(parts) == 1 and n_declared is not None and n_declared != n_rows:
        notes.append(f"warning: {first.shown} declares {n_declared:,} rows, but has {n_rows:,}.")
    dataset = replace(dataset, notes=notes, blanks=_MISSING_LEVELS)

    names = selection.names
    has_values = np.any([each.has_values for each in parsed], axis=0)
    empty = [n for n, name in enumerate(names) if name in maybe_empty and not has_values[n]]
    if empty and len(empty) == len(names) and not selection.roles.categorical:
        raise InputError(
            f"No column of {first.shown} holds numbers. Check --separator and --decimal."
        )
    return dataset.without(empty, "no numbers")
