"""Opening a data file, from finding its parts to rows that are ready to fit."""

import csv
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from dask.tokenize import tokenize

from ..data.inputs import as_rows
from ..data.names import listed
from ..errors import InputError, NoRoomError
from ..parallel.runner import Runner
from ..storage.disk import Disk
from ..storage.drafts import naming_a_full_disk
from ..storage.locations import Location, locate
from ..storage.requests import concurrently
from .dataset import MOST_NAMES_IN_NOTE, Dataset
from .distances import as_distances, check_not_distances
from .formats import arrays, containers
from .formats.annotations import lists_of_10x
from .formats.arff import read_arff
from .formats.detection import common_format
from .formats.json_files import read_json
from .formats.svmlight import read_svmlight
from .formats.unpacking import unpacked
from .listing import base_of, find_files
from .options import Expected, ReadOptions
from .parquet.reader import read_parquet
from .preparing.filling import prepared
from .preparing.metadata import read_described
from .preparing.screening import screened, watched
from .preparing.transposing import is_transposed, read_transposed
from .signatures import FileSignature
from .table import Table
from .text.delimited import read_text

_ARRAY_READERS = {
    "npy": arrays.read_npy,
    "npz": arrays.read_npz,
    "safetensors": arrays.read_safetensors,
    "mtx": arrays.read_matrix_market,
    "svmlight": read_svmlight,
    "zarr": containers.read_zarr,
    "hdf5": containers.read_hdf5,
    "matlab": containers.read_matlab,
}
# The libraries that decode files raise these for one that is damaged or of another format.
_DECODING_ERRORS = (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error, csv.Error)
# A folder from 10x Genomics holds a matrix, and the lists of its genes and of its cells.
_N_FILES_OF_10X = 3


def _downloaded(files: list[Any], base: Location, folder: Disk) -> tuple[list[Location], Location]:
    """Copies of files that can only be read whole, so that each is fetched once."""
    copies: list[Location] = [folder / file.relative_to(base) for file in files]
    concurrently(lambda pair: pair[0].download(pair[1]), zip(files, copies, strict=True))
    return copies, folder


def _without_lists_of_10x(files: list[Location]) -> list[Location]:
    """Only the matrix, if these files are a folder from 10x Genomics. Otherwise all of them."""
    for file in files[:_N_FILES_OF_10X]:
        if {file, *lists_of_10x(file)} == set(files):
            return [file]
    return files


def _table_in_zip(
    archive: Location, shown_as: Location, options: ReadOptions, scratch: Path
) -> tuple[Table, str]:
    """The table of the data file in a zip archive, and the name of that file's format."""
    member = unpacked(archive, options.key, Disk(scratch, "unzipped"))
    member_scratch = Disk(scratch, "of-member")
    member_scratch.mkdir()
    try:
        table, kind, _ = _table_at(member, replace(options, key=None), member_scratch)
    except InputError as error:
        message = str(error).replace(str(member), f"{member.name} in {shown_as}")
        raise InputError(message) from error
    return table, kind


def _table_at(
    location: Location, options: ReadOptions, scratch: Path
) -> tuple[Table, str, list[FileSignature]]:
    """The table at a location, the name of its format, and the signatures of its files."""
    files = _without_lists_of_10x(find_files(location))
    base = base_of(location)
    signatures = concurrently(FileSignature.of, files)
    parts = dict(zip(files, signatures, strict=True))
    if not (signatures[0].is_folder or files[0].has_ranges()):
        files, base = _downloaded(files, base, Disk(scratch, "downloaded"))
        parts = {file: FileSignature.of(file) for file in files}

    kind = common_format(location, files, options.format)
    if kind == "zip":
        table, kind = _table_in_zip(files[0], location, options, scratch)
    elif kind in _ARRAY_READERS:
        table = _ARRAY_READERS[kind](files[0], options)
    elif kind == "parquet":
        table = read_parquet(parts, base, options, scratch)
    elif kind == "json":
        table = read_json(files[0], options, scratch)
    elif kind == "arff":
        table = read_arff(files[0], options, scratch)
    else:
        table = read_text(files, base, kind, options, scratch)
    return table, kind, signatures


def _sheet(options: ReadOptions, scratch: Path) -> tuple[Table | None, list[FileSignature]]:
    """The table that --metadata names, if it is needed, and the signatures of its files."""
    # Rows that only set an alarm limit need nothing of it, unless features come from there.
    if options.metadata is None or (options.labels_are_optional and not options.categorical):
        return None, []
    folder = scratch / "metadata"
    folder.mkdir()
    sheet_options = ReadOptions(header=True, skip_footer=0, holds_labels=True)
    table, _, signatures = _table_at(locate(options.metadata), sheet_options, folder)
    return table, signatures


def _read(location: Location, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    table, kind, signatures = _table_at(location, options, scratch)
    sheet, sheet_signatures = _sheet(options, scratch)
    options = replace(options, transpose=is_transposed(table, options))
    if options.transpose:
        dataset = read_transposed(table, options, runner, scratch, sheet)
    else:
        dataset = read_described(table, sheet, options, runner)

    encoding = dataset.encoding._replace(
        na_values=options.na_values, no_markers=options.no_markers, anndata_key=table.anndata_key
    )
    dataset = replace(dataset, signatures=[*signatures, *sheet_signatures], encoding=encoding)
    if options.na_values:
        dataset = dataset.encoded_by(encoding)

    if options.holds_distances:
        return as_distances(dataset, options, runner)
    if options.may_be_mistaken:
        check_not_distances(dataset, location, kind)
    dataset = screened(dataset, options, runner, kind, format_has_ids=bool(table.ids))
    if not dataset.rows.is_sparse:
        shown = listed(dataset.names, MOST_NAMES_IN_NOTE)
        dataset.notes.append(f"Using {len(dataset.names):,} columns: {shown}.")
    return dataset


def _as_the_model_did(options: ReadOptions) -> ReadOptions:
    """The options, with those added that the model's training data was read with."""
    if options.model is None:
        return options
    encoding = options.model.encoding
    known = [category.name for category in encoding.categories]
    if options.categorical and len(options.categorical) != len(known):
        raise InputError(
            f"The model's categorical columns are: {listed(known) or 'none'}. Leave out "
            "--categorical, or fit again."
        )
    return replace(
        options,
        na_values=(*options.na_values, *encoding.na_values),
        no_markers=options.no_markers or encoding.no_markers,
        categorical=known,
        known_names=options.model.names or (),
        distance="precomputed" if options.model.takes_distances else None,
    )


def _check_against_model(
    dataset: Dataset, model: Expected, location: Location, options: ReadOptions
) -> None:
    """Refuse another number of columns, and warn where they can be matched only by their order."""
    rows = dataset.rows
    if rows.n_columns != len(model.means):
        raise InputError(
            f"{location} has {rows.n_columns} numeric columns, but the model was fitted on "
            f"{len(model.means)}. Choose them, in the model's order, with --columns."
        )
    if model.names is not None and rows.column_names is None:
        dataset.notes.append(
            "warning: The columns have no names, so they are taken to be, in this order: "
            f"{listed(model.names, MOST_NAMES_IN_NOTE)}."
        )
    if model.names is None and rows.column_names and options.columns is None:
        dataset.notes.append(
            "warning: The model's columns have no names, so these are taken to be them, in this "
            f"order: {listed(dataset.names, MOST_NAMES_IN_NOTE)}. --columns sets the order."
        )


def open_dataset(name: str, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    """Open a file for reading in blocks. `scratch` must last as long as the rows are used."""
    location = locate(name)
    options = _as_the_model_did(options)
    try:
        with naming_a_full_disk(scratch):
            dataset = _read(location, options, runner, scratch.resolve())
    except (InputError, NoRoomError):
        raise
    except _DECODING_ERRORS as error:
        # An error with a number is the system's fault, and not the file's.
        if getattr(error, "errno", None):
            raise
        raise InputError(
            f"Cannot read {location}: {str(error).rstrip('.')}. Check that it is whole, or name "
            "its format with --format."
        ) from error

    # This refuses an empty table. One with categories needs no numeric column.
    if not (dataset.rows.n_rows and dataset.roles.categorical):
        as_rows(dataset.rows, runner)
    model = options.model
    if model:
        _check_against_model(dataset, model, location, options)

    dataset = watched(prepared(dataset, options, runner), options)
    rows = replace(dataset.rows, signature=tokenize(dataset.signatures, options))
    if model:
        names = None if model.names is None else [*model.names, *model.encoding.level_names]
        rows = replace(rows, column_names=names)
    return replace(dataset, rows=rows)
