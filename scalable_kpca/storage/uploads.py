"""Publishing outputs in a store, which can replace one object at once, but rename nothing.

So all are sent first, then the old ones are withdrawn, and only then do the new ones appear. A
reader may find an output absent or marked as unfinished, but never an old one beside a new one.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import InputError
from .locations import Location
from .ownership import RECEIPT, UNFINISHED, own_objects, write_receipt
from .urls import Url, concurrently

_ZARR_METADATA = "zarr.json"  # without which a zarr store does not open


def _withdraw_folder(folder: Url, names: list[str]) -> None:
    """The mark lists all that is ours from now on, so that a later run can clear up."""
    ours, others = own_objects(folder)
    for name in {*names} & others:
        raise InputError(
            f"kpca did not write {folder / name}, so it will not replace it. Move it, or choose "
            "another output name."
        )
    write_receipt(folder / UNFINISHED, dict.fromkeys([*ours, *names]))
    (folder / _ZARR_METADATA).unlink() if _ZARR_METADATA in ours else None
    concurrently(Url.unlink, [folder / name for name in ours - {_ZARR_METADATA}])


def _fill_folder(folder: Url, draft: Url, names: list[str]) -> None:
    for group in ({*names} - {_ZARR_METADATA}, {*names} & {_ZARR_METADATA}):
        concurrently(lambda name: (draft / name).copy_to(folder / name), group)
    found = folder.objects()
    write_receipt(folder / RECEIPT, {name: found[folder / name] for name in names})
    (folder / UNFINISHED).unlink()


@contextmanager
def uploading(drafts: Mapping[Url, Location | None], *, is_alone: bool) -> Iterator[None]:
    """Publish these drafts, of which None removes. Any local outputs are published inside."""
    folders = {
        path: (draft, [str(each.relative_to(draft)) for each in draft.objects()])
        for path, draft in drafts.items()
        if isinstance(draft, Url)
    }
    with ExitStack() as stack:
        commits = {
            path: stack.enter_context(path.receiving(draft))
            for path, draft in drafts.items()
            if isinstance(draft, Path)
        }
        for path, (_, names) in folders.items():
            _withdraw_folder(path, names)
        # The first to appear needs no withdrawing, so a model is never absent.
        for path in drafts.keys() - folders.keys() - {*[*commits][:is_alone]}:
            path.unlink()
        yield
        for commit in commits.values():
            commit()
    for path, (draft, names) in folders.items():
        _fill_folder(path, draft, names)
