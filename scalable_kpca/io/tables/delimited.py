"""Text tables and workbooks. Each is parsed once, in parallel, into scratch files."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import feather

from ...data.arrays import FLOAT64
from ...data.inputs import RawFile
from ...data.rows import Part, Rows
from ...errors import InputError
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ..dataset import Dataset, Selected
from ..options import ReadOptions
from .blocks import Parser, line_at, read_range
from .columns import select, suspicions
from .dialect import Dialect, sniff
from .text import LONGEST_LINE, as_plain_text, first_lines, too_long

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _count_quotes(path: str, where: slice) -> int:
    data = read_range(path, where)
    return data.count(b'"') if b'"' in data else 0


def _ranges(path: Path, start: int, runner: Runner) -> list[slice]:
    """Cut the file at line ends that are not inside a quoted field."""
    size, cuts = path.stat().st_size, [start]
    step = int(np.clip(runner.budget.per_task / 6, 65_536, costs.TEXT_BLOCK_BYTES))
    with path.open("rb") as file:
        while cuts[-1] + step < size:
            file.seek(cuts[-1] + step)
            if len(file.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
                raise too_long(f"Line {line_at(str(path), cuts[-1] + step)}")
            cuts.append(file.tell())
        jobs = [job(_count_quotes, str(path), slice(*pair)) for pair in pairwise(cuts)]
        counts = runner.run(jobs, "scanning the text") if jobs else []
        inside = 0
        for number, count in enumerate(counts, start=1):
            if inside := (inside + count) % 2:
                file.seek(cuts[number])
                ahead = file.read(step // 2).split(b"\n")[:-1]
                closed = np.cumsum([line.count(b'"') for line in ahead]) % 2
                # A quote that never closes was a stray one, as in 5" disk.
                inside = int(closed.any())
                cuts[number] += sum(
                    len(line) + 1 for line in ahead[: inside and closed.argmax() + 1]
                )
    return [slice(low, high) for low, high in pairwise([*cuts, size]) if high > low]


def _parse(parser: Parser, where: slice, target: str) -> Any:
    return parser.parse(where, target)


def _describe(dialect: Dialect) -> str:
    separator = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    above = f", starting on line {dialect.lines_above + 1}" if dialect.lines_above else ""
    header = "a header" if dialect.has_header else "no header"
    decimal = f"decimal mark {dialect.style.decimal!r}"
    return f"Read as a table with {separator}, {decimal}, {header}{above}."


def read_table(path: Path, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    plain = as_plain_text(path, options, scratch).resolve()
    if plain.parent == scratch.resolve() and path.suffix.lower().startswith(".xls"):
        options = replace(options, separator=",")
    dialect = sniff(first_lines(plain, options.skip_rows or 0), options)
    selection = select(dialect.names, dialect.unfit, dialect.has_header, options)
    by_name = options.columns is not None or (
        options.model_columns is not None and dialect.has_header
    )
    lenient, parsed_columns = [] if by_name else dialect.blank, selection.features
    parser = Parser(
        str(plain), str(path), dialect, options, parsed_columns, lenient, selection.id_position
    )

    ranges, shared = _ranges(plain, dialect.data_offset, runner), runner.broadcast(parser)
    targets = [str(scratch.resolve() / f"part-{number}") for number in range(len(ranges))]
    jobs = [job(_parse, shared, *pair) for pair in zip(ranges, targets, strict=True)]
    parsed = runner.run(jobs, "parsing the text")

    has_values = np.any([each.has_values for each in parsed], axis=0)
    kept = [
        n for n, position in enumerate(parsed_columns) if has_values[n] or position not in lenient
    ]
    if not kept:
        raise InputError(f"No column of {path} holds numbers. Check --separator and --decimal.")
    selection.features = [parsed_columns[n] for n in kept]
    selection.left_out |= dict.fromkeys(
        sorted({*parsed_columns} - {*selection.features}), "no numbers"
    )
    parts = tuple(
        Part(RawFile(target, 0, (each.n_rows, len(parsed_columns)), FLOAT64, "F"), each.n_rows)
        for target, each in zip(targets, parsed, strict=True)
    )
    names = selection.feature_names
    rows = Rows(
        parts, len(names), FLOAT64, len(names), column_names=names if dialect.has_header else None
    )
    if len(kept) < len(parsed_columns):
        rows = rows.wrapped(Selected, kept, n_columns=len(kept))
    starts = np.cumsum([0, *(each.n_rows for each in parsed)])

    def locate(row: int) -> str:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        return parser.locate(ranges[number], row - starts[number])

    def ids() -> Iterator[Any]:
        for target in targets:
            yield from feather.read_table(f"{target}.ids")["id"].chunks

    notes = [_describe(dialect), *selection.notes(), *suspicions(rows, names, may_have_total=True)]
    if selection.id_position is None:
        return Dataset(rows, names, locate, notes)
    return Dataset(rows, names, locate, notes, dialect.names[selection.id_position], ids)
