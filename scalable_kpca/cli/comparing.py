"""`kpca compare`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..analysis.comparison import compare
from ..analysis.page import check_page
from ..analysis.result import Comparison
from ..data.moments import column_moments
from ..errors import InputError, import_extra
from ..parallel.runner import Runner
from ..solvers.table import make_solver, sized_solver
from .cluster import computing
from .data import check_distinct, reading, run_options
from .estimators import make_estimator, suggest_scaling
from .printing import as_flags


def check_report(args: Namespace) -> None:
    if args.report:
        import_extra("matplotlib", "plot")
        check_page(Path(args.report))


def as_json(comparison: Comparison) -> dict[str, Any]:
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
    check_report(args)
    with computing(args), reading(args, args.data) as dataset:
        rows = dataset.on(runner := Runner(**run_options(args)))
        suggest_scaling(args, column_moments(rows, runner), dataset)
        comparison = compare(make_estimator(args), rows, solvers, n_seeds=args.seeds)
    if args.report:
        comparison.to_html(args.report, title=f"Kernel PCA of {Path(args.data).name}")
    print(json.dumps(as_json(comparison)) if args.json else as_flags(str(comparison)), flush=True)
