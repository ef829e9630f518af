"""Putting tables into the docs, between `<!-- name -->` and `<!-- end -->`."""

import re
from pathlib import Path

from scalable_kpca.analysis import provenance

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, name, text, *, quick):
    if quick:  # times on tiny data mean nothing
        return
    print(f"\n{text}\n", flush=True)
    path = DOCS / page
    block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    content, count = block.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", path.read_text())
    if count != 1:
        raise SystemExit(f"{path} has no place marked <!-- {name} -->.")
    path.write_text(content)


def picture_path(name, scratch, *, quick):
    return (scratch if quick else DOCS / "images") / name


def machine():
    return f"{provenance.machine()}, {provenance.versions()}."
