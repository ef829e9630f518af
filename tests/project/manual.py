"""The code in the README and the manual. Run this module to redraw the examples' pictures."""

import contextlib
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from scalable_kpca.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_python(page):
    """Later blocks of a page use the names of earlier ones."""
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {"__name__": "__main__"})


def kpca_commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("kpca ")]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("pictures.md", "comparing.md", "diffusion.md", "monitoring.md"):
            run_python(ROOT / "docs" / name)
        for words in kpca_commands(ROOT / "docs" / "monitoring.md"):
            main(words)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "images")
