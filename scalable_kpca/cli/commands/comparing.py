"""`kpca compare`."""

import json
from typing import Any

from ...analysis.comparing.comparison import compare
from ...analysis.comparing.result import Comparison
from ...analysis.figures import new_figure, save_picture
from ...data.moments import column_moments
from ...errors import InputError
from ...solvers.registry import make_solver, sized_solver
from ...storage.locations import locate
from ..invocation import Invocation
from ..printing import as_flags
from .estimators import make_estimator, suggest_scaling, target_options

_FIGURE_INCHES = (6, 4.6)


def as_json(comparison: Comparison) -> dict[str, Any]:
    runs = json.loads(comparison.to_frame().to_json(orient="records", double_precision=15))
    names = "title", "reference", "cv_metric", "pca_cv_score", "environment"
    return {name: getattr(comparison, name) for name in names} | {"runs": runs}


def _sized_solver(text: str) -> Any:
    name, _, size = text.partition(":")
    if not size:
        return make_solver(name)
    solver = sized_solver(name, int(size)) if size.isdecimal() else None
    if solver is None:
        raise InputError(f"Cannot read {text!r} in --solvers. A size goes as in nystrom:500.")
    return solver


def run_compare(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    solvers = [_sized_solver(text) for text in args.solvers or ()]
    dataset = invocation.read(args.data)
    rows = dataset.on(invocation.runner)
    suggest_scaling(args, column_moments(rows, invocation.runner), dataset)
    comparison = compare(
        make_estimator(invocation),
        rows,
        solvers,
        n_seeds=args.seeds,
        **target_options(invocation, dataset),
    )

    if args.plot:
        axes = new_figure(_FIGURE_INCHES, in_pyplot=False).add_subplot()
        save_picture(comparison.plot("error", ax=axes).figure_, locate(args.plot))
    if args.report:
        comparison.to_html(args.report, title=f"Kernel PCA of {locate(args.data).name}")
    return as_json(comparison) if args.json else as_flags(str(comparison))
