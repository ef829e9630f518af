import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import scalable_kpca
from scalable_kpca import KernelPCA, kernels, solvers
from scalable_kpca.cli.arguments import make_parser

from .manual import PAGES, ROOT, blocks, kpca_commands, run_python


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_of_each_page_runs(page, kpca):
    run_python(page)
    plt.close("all")
    for words in kpca_commands(page):
        if page.name in ("command-line.md", "pictures.md", "files.md", "monitoring.md"):
            outcome = kpca("", *words)
            assert outcome.status == 0, outcome.err
        else:  # these name the reader's own files and machines
            make_parser().parse_args(words)


def public_functions():
    for name in scalable_kpca.__all__:
        if inspect.isfunction(member := getattr(scalable_kpca, name)):
            yield member
        elif not issubclass(member, Exception):
            own = (
                getattr(each, "__func__", getattr(each, "fn", each))
                for key, each in vars(member).items()
                if key[0] != "_"
            )
            yield from (inspect.unwrap(each) for each in own if inspect.isfunction(each))


@pytest.fixture(scope="module")
def names():
    """What the docstrings' examples may use, as the reference page defines it."""
    found = {name: getattr(scalable_kpca, name) for name in scalable_kpca.__all__}
    exec(blocks(ROOT / "docs" / "api.md", "python")[0], found)
    return found


@pytest.mark.parametrize(
    "member", [KernelPCA, *public_functions()], ids=lambda each: each.__qualname__
)
def test_a_docstring_says_what_is_returned_and_its_example_runs(member, names, kpca):
    example = doctest.DocTestParser().get_doctest(member.__doc__, names, member.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example, out=print)
    plt.close("all")
    assert attempted and not failed and (member is KernelPCA or "Returns\n" in member.__doc__)


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    listed = re.findall(r"::: scalable_kpca\.(\w+)", page)
    assert set(listed) == {*scalable_kpca.__all__, "solvers", "kernels"}
    assert set(re.findall(r"::: scalable_kpca\.solvers\.(\w+)", page)) == set(solvers.__all__)
    methods = [each.__name__ for each in public_functions()]
    in_tables = set(re.findall(r"`(\w+)", page.partition(":::")[0]))
    assert {*scalable_kpca.__all__, *solvers.__all__, *kernels.__all__, *methods} <= in_tables
