"""The HTML page of a comparison. Its pictures are small and apart, so that they wrap on a phone."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape

from ...storage.drafts import check_writable
from ...storage.locations import Location
from ...storage.ownership import check_kind

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c2330; background: white; overflow-wrap: break-word }
h1 { font-size: 1.6rem; line-height: 1.2 }
h2 { font-size: 1.2rem; margin-top: 2rem }
.advice { font-size: 1.1rem; padding: .7rem 1rem; background: #eef4fb; border-radius: 6px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100%;
        font-size: .9rem }
th, td { padding: .3rem .4rem; border-bottom: 1px solid #d8dce3; text-align: right }
td { white-space: nowrap }
th:first-child { text-align: left; min-width: 8.5rem; position: sticky; left: 0;
                 background: white }
.charts, .scores { display: grid; gap: .5rem }
.charts { grid-template-columns: repeat(auto-fit, minmax(min(19rem, 100%), 1fr)) }
.scores { grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr)) }
@media (min-width: 60rem) { .scores { grid-template-columns: repeat(5, 1fr) } }
pre { overflow-x: auto; font-size: .8rem }
tbody th { vertical-align: top; font-weight: normal }
img { width: 100%; align-self: end }
"""


def check_page(path: Location) -> None:
    check_writable(path)
    check_kind(path, "a web page", (".html", ".htm"), b"<!doctype html>")


def _pictures(css_class: str, pictures: Iterable[tuple[str, bytes]]) -> str:
    """A grid of named PNG pictures, which are held in the page itself."""
    tags = (
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(png).decode()}">'
        for name, png in pictures
    )
    return f'<div class="{css_class}">{"".join(tags)}</div>'


def document(
    title: str,
    summary: str,
    latex: str,
    charts: Iterable[tuple[str, bytes]],
    scores: Iterable[tuple[str, bytes]],
    colours: str,
) -> str:
    """The whole page. `summary` is HTML already, and `colours` explains those of the `scores`."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{summary}\n<details><summary>The table in LaTeX"
        f"</summary><pre>{escape(latex)}</pre></details>\n<h2>Errors</h2>\n"
        "<p>Each method has one line. A point is the median over the seeds, a bar is their range, "
        "and the number beside it counts the landmarks or features. The other two charts show each "
        "method at its best size, with its worst seed.</p>\n"
        f"{_pictures('charts', charts)}\n<h2>Scores</h2>\n"
        "<p>The same rows under each fit, turned to match the first, so a good approximation "
        f"looks the same. {escape(colours)}</p>\n{_pictures('scores', scores)}</body></html>\n"
    )
