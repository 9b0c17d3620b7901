"""Pieces of HTML. A user's text reaches a page only through these functions, so it stays text."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from operator import add

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.passage import Passage

_LONGEST_LABEL, _LONGEST_WORD = 40, 400
_ROWS_IN_FULL = 20
_JOINERS, _SPACES = "\u200c\u200d", "\n\t\xa0\u2009\u202f\u3000"
_NO_NETWORK = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, which would be lost or would reorder their neighbours."""
    keep += _JOINERS if len(text) > 1 else ""  # Inside a word, they shape its letters.
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def label(token: str, longest: int = _LONGEST_LABEL) -> str:
    """A token as a reader can see it. This is plain text, for a plot or for `data`."""
    return printable(_shortened(token, longest)).replace(" ", "␣")


def safe(text: object) -> str:
    """HTML that shows this text, in an element or in an attribute."""
    return escape(printable(str(text)))


def code(*tokens: str) -> str:
    """HTML for a few tokens inside a sentence of ours."""
    return f"<code>{safe(' '.join(map(label, tokens)))}</code>"


def running_text(passage: Passage, kind: str, attributes: Iterable[str] | None = None) -> str:
    """The passage with its own spacing, a paragraph for each sentence and a `.t` for each token.

    `data-name` is what a table or a tooltip calls the token. page.css draws ↵ in each `<i>`.
    """
    own = iter(attributes or [""] * len(passage))
    paragraphs = []
    for sentence in passage.sentences():
        pieces = []
        for word in sentence:
            end, more = " end" * word.is_end, next(own) + " data-unknown" * word.is_unknown
            text = escape(printable(_shortened(word.typed, _LONGEST_WORD), _SPACES))
            text, name = text.replace("\n", "<i></i>\n"), safe(label(word.marked))
            span = f'<span class="t{end}" data-name="{name}"{more}>{text}</span>'
            pieces.append(" " * word.spaced + span)
        paragraphs.append(f'<p dir="auto">{"".join(pieces).lstrip()}</p>')
    return f'<div class="text {kind}">{"".join(paragraphs)}</div>'


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], kind: str = "") -> str:
    """A table whose cells are HTML already. A long one scrolls, and says so.

    On a phone, the kind "cards" puts each row's cells one under another, each with its heading.
    """
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    tags = [f'<td data-heading="{name}">' if kind == "cards" else "<td>" for name in headings]
    body = "".join("<tr>" + "".join(map(add, tags, row)) for row in rows)
    is_long = len(rows) > _ROWS_IN_FULL
    cue = f'<p class="legend">The table has {len(rows):,} rows. Scroll it to see them all.</p>'
    return cue * is_long + (
        f'<div class="scroll {kind}{" long" * is_long}" tabindex="0">'
        f"<table><thead><tr>{head}<tbody>{body}</table></div>"
    )


def grid(
    corner: str, columns: Iterable[str], rows: Mapping[str, Iterable[tuple[str, float]]]
) -> str:
    """A table with a heading for each row too. A cell is HTML, and its shade from −1 to 1."""
    head = "".join(f"<th>{safe(label(column))}" for column in columns)
    body = "".join(
        f"<tr><th>{safe(name)}"
        + "".join(
            f'<td style="--v:{abs(v):.2f}"{" class=below" * int(v < 0)}>{x}' for x, v in cells
        )
        for name, cells in rows.items()
    )
    return (
        '<div class="scroll" tabindex="0"><table class="grid">'
        f"<thead><tr><th>{corner}{head}<tbody>{body}</table></div>"
    )


def scale(highest: str, more: str = "") -> str:
    """The legend of the shades."""
    return f'<p class="legend">0 <span class="ramp"></span> {highest}. {more}</p>'


def notice(text: str) -> str:
    """Something that the reader should know about what follows."""
    return f'<p class="notice" role="note">{safe(text)}</p>'


def cut_notice(shown: int, passage: Passage) -> str:
    """A notice, if a view has room for only the start of the text."""
    return notice(f"This view shows the first {shown:,} tokens.") if shown < len(passage) else ""


def menus(*names: str) -> str:
    """Labelled menus, which page.js fills."""
    labelled = (f"<label>{name} <select></select></label>" for name in names)
    return f'<p class="controls">{" ".join(labelled)}</p>'


def as_base64(levels: Floats) -> str:
    """Numbers from 0 to 255, rounded to a byte each, for `data`."""
    return base64.b64encode(levels.round().astype(np.uint8).tobytes()).decode()


def data(widget: str, passage: Passage, **values: object) -> str:
    """JSON for the function of this name in page.js. No `<` is left to end the element.

    Choosing a token moves every view of the same passage, which page.js knows by a checksum.
    """
    values["text"] = zlib.crc32(ascii(passage.tokens).encode())
    text = json.dumps(values, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    text = text.replace("<", r"\u003c")
    return f'<script type="application/json" data-widget="{widget}">{text}</script>'


def document(title: str, body: str) -> str:
    """A whole page, with its style and its script inside it."""
    folder = files("scratchlm.explain")
    style, script = (folder.joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_NO_NETWORK}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{safe(title)}</title>\n<style>\n{style}</style></head>\n"
        f"<body><main>\n{body}\n</main>\n<script>\n{script}</script></body></html>\n"
    )


def framed(title: str, page: str) -> str:
    """A page for a notebook. The frame keeps its style and the notebook's apart."""
    return (
        f'<iframe title="{safe(title)}" style="width:100%;height:600px;border:0" '
        f'srcdoc="{escape(page)}"></iframe>'
    )
