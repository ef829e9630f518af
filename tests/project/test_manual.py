import doctest
import re

import matplotlib.pyplot as plt
import pytest

import scalable_kpca
from scalable_kpca.cli.arguments import make_parser
from scalable_kpca.estimators import kernel_pca as estimator

from .manual import PAGES, ROOT, blocks, kpca_commands, run_python


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_of_each_page_runs(page, kpca):
    run_python(page)
    plt.close("all")
    for words in kpca_commands(page):
        if page.name == "command-line.md":
            outcome = kpca("", *words)
            assert outcome.status == 0, outcome.err
        else:  # these name the reader's own files and machines
            make_parser().parse_args(words)


def test_docstring_examples():
    failed, attempted = doctest.testmod(estimator)
    assert attempted and not failed


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: scalable_kpca\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(listed) == {*scalable_kpca.__all__, "solvers", "kernels"}
