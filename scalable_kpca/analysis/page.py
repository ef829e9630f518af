"""The page around a comparison's table and pictures."""

from base64 import b64encode
from html import escape

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1c2330; background: white }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #d8dce3; text-align: right }
th:first-child { text-align: left; white-space: nowrap }
img { width: 100%; margin-top: 1rem }
"""


def document(title: str, body: str, png: bytes) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{body}\n"
        '<img alt="Error against time, the spectra, and the aligned embeddings" '
        f'src="data:image/png;base64,{b64encode(png).decode()}"></body></html>\n'
    )
