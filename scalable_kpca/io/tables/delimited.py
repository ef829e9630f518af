"""Text tables and workbooks. Each is parsed once, in parallel, into scratch files."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.arrays import FLOAT64
from ...data.inputs import RawFile
from ...data.rows import Rows
from ...errors import InputError
from ...model.encoding import Encoding
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ..columns import Selection, find, listed, select
from ..dataset import Dataset, parts_of
from ..options import Expected, ReadOptions
from ..scratch import Scratch
from .blocks import Parser, line_at, read_range
from .dialect import Dialect, sniff
from .footer import end_of_data
from .partitions import folder_keys, key_notes, key_types
from .text import LONGEST_LINE, as_plain_text, first_lines, has_number, too_long

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _count_quotes(path: str, where: slice) -> int:
    data = read_range(path, where)
    return data.count(b'"') if b'"' in data else 0


def _ranges(path: Path, start: int, size: int, runner: Runner) -> list[slice]:
    """Cut the file at line ends that are not inside a quoted field."""
    cuts = [start]
    step = int(np.clip(runner.budget.per_task / 6, 65_536, costs.TEXT_BLOCK_BYTES))
    with path.open("rb") as file:
        while cuts[-1] + step < size:
            file.seek(cuts[-1] + step)
            if len(line := file.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
                raise too_long(line, line_at(str(path), cuts[-1] + step))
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


def _describe(dialect: Dialect) -> str:
    separator = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    above = f", starting on line {dialect.lines_above + 1}" if dialect.lines_above else ""
    header = "a header" if dialect.has_header else "no header"
    decimal = f"decimal mark {dialect.style.decimal!r}"
    return f"Read as a table with {separator}, {decimal}, {header}{above}."


def _sniffed(
    paths: list[Path], options: ReadOptions, scratch: Path
) -> list[tuple[Path, Path, Dialect]]:
    """Each part that holds rows: its name, its plain text, and its dialect."""
    plains = [
        as_plain_text(path, options, scratch / f"plain-{n}").resolve()
        for n, path in enumerate(paths)
    ]
    skip, found = options.skip_rows or 0, list[tuple[Path, Path, Dialect]]()
    longest = first_lines(max(plains, key=lambda plain: plain.stat().st_size), skip)
    for path, plain in zip(paths, plains, strict=True):
        lines = longest if len(paths) == 1 else first_lines(plain, skip)
        filled = [line for line in lines[skip:] if line.strip()]
        is_header = len(filled) == 1 and (
            filled == longest[skip : skip + 1] or not has_number(filled[0])
        )
        if lines != longest and (is_header or not filled):
            continue  # Spark and dask write a part for an empty partition too
        try:
            found.append((path, plain, dialect := sniff(lines, options)))
        except InputError as error:
            raise InputError(f"In {path}: {error}") if len(paths) > 1 else error from None
        if dialect.has_header and len(found) == 1:  # which then settles that of the others
            options = replace(options, model=Expected(dialect.names, (), Encoding()))
    return found


def _positions(
    selection: Selection,
    wanted: list[int],
    lead: Path,
    path: Path,
    dialect: Dialect,
    keys: list[str],
) -> list[int]:
    """Where the first part's columns are in another."""
    if dialect.has_header and selection.is_named:
        names = [selection.names[place] for place in wanted]
        return find(names, dialect.names + keys, f"{lead} has and {path} must have too")
    if dialect.has_header or len(dialect.names + keys) != len(selection.names):
        raise InputError(
            f"{path} has other columns than {lead}: {listed(dialect.names)}. Give every part the "
            "same header, or name only some of them with a pattern."
        )
    return wanted


def read_table(
    paths: list[Path], base: Path, options: ReadOptions, runner: Runner, scratch: Path
) -> Dataset:
    options = replace(options, separator=",") if options.format == "xlsx" else options
    (lead, _, first), *_ = sniffed = _sniffed(paths, options, scratch)
    keys = [folder_keys(path, base) for path, *_ in sniffed]
    of_keys = {name: kind for name, kind in key_types(keys).items() if name not in first.names}
    columns = [*first.names, *of_keys]
    text = [columns.index(name) for name, kind in of_keys.items() if kind == pa.string()]
    selection = select(
        columns, first.unfit | dict.fromkeys(text, "text or dates"), first.has_header, options
    )
    features, roles = selection.features, selection.roles
    by_name = options.columns is not None or (
        options.model_columns is not None and first.has_header and not options.transpose
    )
    lenient = set() if by_name else {*first.blank} & {*features}
    wanted = [*features, *map(columns.index, roles.labels)]
    notes, jobs = [_describe(first)], []
    blocks: list[tuple[Parser, slice, str]] = []
    for (path, plain, dialect), of_part in zip(sniffed, keys, strict=True):
        places = _positions(selection, wanted, lead, path, dialect, [*of_keys])
        own = dict(zip(wanted, places, strict=True))
        constants = {name: of_part.get(name) or "" for name in of_keys}
        labels = {name: own[columns.index(name)] for name in roles.labels}
        numeric = [own[place] for place in features], [own[place] for place in lenient]
        parser = Parser(
            str(plain), str(path), dialect, options, *numeric, labels, roles.categorical, constants
        )
        shared = runner.broadcast(parser)
        end, closing = end_of_data(plain, dialect, options.skip_footer)
        notes += [
            f"{line[:40]!r} looks like a total or a closing line of {path}, and is "
            "left out. --skip-footer 0 keeps it."
            for line in closing
        ]
        for where in _ranges(plain, dialect.data_offset, end, runner):
            blocks.append((parser, where, target := str(scratch / f"part-{len(blocks)}")))
            jobs.append(job(Parser.parse, shared, where, target))
    parsed = runner.run(jobs, "parsing the text")

    has_values = np.any([each.has_values for each in parsed], axis=0)
    kept = [n for n, position in enumerate(features) if has_values[n] or position not in lenient]
    if not (kept or roles.categorical):
        raise InputError(f"No column of {lead} holds numbers. Check --separator and --decimal.")
    selection.features = [features[n] for n in kept]
    selection.left_out |= dict.fromkeys(sorted({*features} - {*selection.features}), "no numbers")
    everywhere = set.intersection(*({*each.stored} for each in parsed))
    stored_as = {
        name: typed
        for name in roles.labels
        for typed in (f"{name}\tfloat", f"{name}\tint")
        if typed in everywhere and name not in roles.ids
    }
    read = kept if len(kept) < len(features) else None
    readers = [
        (
            Scratch(
                RawFile(target, 0, (each.n_rows, len(features)), FLOAT64, "F"), read, stored_as
            ),
            each.n_rows,
        )
        for (*_, target), each in zip(blocks, parsed, strict=True)
    ]
    names = selection.feature_names
    named = names if first.has_header else None
    rows = Rows(parts_of(readers), len(names), FLOAT64, len(names) or 1, column_names=named)
    starts = np.cumsum([0, *(each.n_rows for each in parsed)])

    def locate(row: int) -> str:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        parser, where, _ = blocks[number]
        return parser.locate(where, row - starts[number])

    notes += selection.notes() + key_notes(keys[0], names)
    if flags := [columns[place] for place in selection.features if place in first.flags]:
        notes.append(f"True and false count as 1 and 0 in: {listed(flags)}.")
    return Dataset(rows, names, locate, roles, notes, encoding=selection.encoding)
