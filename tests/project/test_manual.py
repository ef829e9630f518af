import doctest
import re

import matplotlib.pyplot as plt
import pytest

import scalable_kpca
from scalable_kpca import KernelPCA, solvers
from scalable_kpca.cli.arguments import make_parser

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
    example = doctest.DocTestParser().get_doctest(
        KernelPCA.__doc__, {"KernelPCA": KernelPCA}, "KernelPCA", None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: scalable_kpca\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(listed) == {*scalable_kpca.__all__, "solvers", "kernels"}
    listed = re.findall(
        r"::: scalable_kpca\.solvers\.(\w+)", (ROOT / "docs" / "api.md").read_text()
    )
    assert set(listed) == set(solvers.__all__)
