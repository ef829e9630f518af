"""A comparison as HTML. Every piece of text is escaped here."""

from base64 import b64encode
from html import escape

from .runs import HEADINGS

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c2330; background: white }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
caption { text-align: left; padding-bottom: .5rem }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dce3; text-align: right }
th:first-child { text-align: left; white-space: nowrap }
td[colspan] { color: #5a6372 }
img { width: 100%; margin-top: 1rem }
"""


def _row(label: str, *rest: str) -> str:
    cell = (
        f'<td colspan="{len(HEADINGS) - 1}" style="text-align:left">' if len(rest) == 1 else "<td>"
    )
    return (
        f"<tr><th>{escape(label)}</th>{''.join(f'{cell}{escape(text)}</td>' for text in rest)}</tr>"
    )


def table(caption: str, rows: list[list[str]], footnotes: list[str]) -> str:
    headings = [*HEADINGS[:-3], *(f"{name} error" for name in HEADINGS[-3:])]
    return (
        f'<div style="overflow-x:auto"><table><caption>{escape(caption)}</caption>'
        f"<thead><tr>{''.join(f'<th>{name}</th>' for name in headings)}</tr></thead>"
        f"<tbody>{''.join(_row(*row) for row in rows)}</tbody></table></div>"
        + "".join(f"<p>{escape(note)}</p>" for note in footnotes)
    )


def document(title: str, body: str, png: bytes) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{body}\n"
        '<img alt="Error against time, the spectra, and the aligned embeddings" '
        f'src="data:image/png;base64,{b64encode(png).decode()}"></body></html>\n'
    )
