"""`kpca compare` and `kpca demo`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis import Comparison, compare
from ..data.arrays import Array
from ..data.moments import column_moments
from ..errors import InputError, import_extra
from ..estimators.kernel_pca import KernelPCA
from ..parallel.atomic import check_writable
from ..parallel.runner import Runner
from ..solvers.table import make_solver, sized_solver
from .cluster import computing
from .data import check_distinct, reading, run_options
from .estimators import make_estimator, suggest_scaling
from .printing import note, show


def _check_report(args: Namespace) -> None:
    if args.report:
        import_extra("matplotlib", "plot")
        check_writable(Path(args.report))


def _as_json(comparison: Comparison) -> dict[str, Any]:
    runs = json.loads(comparison.to_frame().to_json(orient="records", double_precision=15))
    return {"title": comparison.title, "reference": comparison.reference, "runs": runs}


def _sized_solver(text: str) -> Any:
    name, _, size = text.partition(":")
    if not size:
        return make_solver(name)
    if not (size.isdecimal() and (solver := sized_solver(name, int(size)))):
        raise InputError(f"Cannot read {text!r} in --solvers. A size goes as in nystrom:500.")
    return solver


def run_compare(args: Namespace) -> None:
    solvers = [_sized_solver(text) for text in args.solvers or ()]
    check_distinct([args.data], [args.report])
    _check_report(args)
    with computing(args), reading(args, args.data) as dataset:
        rows = dataset.on(runner := Runner(**run_options(args)))
        suggest_scaling(args, column_moments(rows, runner), dataset)
        comparison = compare(make_estimator(args), rows, solvers, n_seeds=args.seeds)
    if args.report:
        comparison.to_html(args.report, title=f"Kernel PCA of {Path(args.data).name}")
    print(json.dumps(_as_json(comparison)) if args.json else comparison, flush=True)


def _demo_cases() -> Iterator[tuple[str, Array]]:
    from sklearn.datasets import load_digits, load_sample_image
    from sklearn.feature_extraction.image import extract_patches_2d

    yield "handwritten digits", load_digits().data
    patches = extract_patches_2d(load_sample_image("china.jpg"), (2, 2))
    yield "the 2 x 2 patches of a photograph", patches.reshape(len(patches), -1) / np.float32(255)


def run_demo(args: Namespace) -> None:
    _check_report(args)
    results = {}
    with computing(args):
        for name, X in _demo_cases():
            note(f"Fitting {name} with each solver ...")
            estimator = KernelPCA(
                10, kernel="rbf", gamma="scale", random_state=0, **run_options(args)
            )
            comparison = compare(estimator, X)
            comparison = replace(comparison, title=f"{name.capitalize()}: {comparison.title}")
            results[name] = _as_json(comparison)
            if not args.json:
                print(f"\n{comparison}\n", flush=True)
    if args.report:
        comparison.to_html(args.report)
    if args.json:
        show(results, as_json=True)
