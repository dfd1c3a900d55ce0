"""Write a document as Markdown, or as plain text for a terminal."""

import re
import sys
from collections.abc import Callable, Iterable

from tabulate import tabulate

from benchmark.reports.document import (
    Block,
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Plot,
    Span,
    Strong,
    Table,
    Text,
    plain,
    spans,
)

FIGURE_FOLDER = "figures"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# Whatever opens markup, a link or a formula. An underscore inside a word opens nothing.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_BLOCK_START = re.compile(r"^(\d*)([#=]|[-+](?=\s|-)|(?<=\d)[.)](?=\s))")
_SPELLED = {"−": "-", "–": "-", "—": "-", "≤": "<=", "≥": ">=", "±": "+/-", "×": "x", "²": "^2"}
_SPELLED |= {"√": "root ", "\u0302": "-hat", "β": "beta", "ρ": "rho", "σ": "sigma", "τ": "tau"}


def to_markdown(document: Document) -> str:
    blocks = [Heading(document.title, 1), *document.blocks]
    return "\n\n".join(_block(block, _markdown, "pipe") for block in blocks) + "\n"


def to_text(blocks: Iterable[Block]) -> str:
    """Render blocks for standard output, leaving out plots."""
    shown = (block for block in blocks if not isinstance(block, Plot))
    return "\n\n".join(_block(block, _printable, "simple") for block in shown)


def _printable(text: Text) -> str:
    """Spell out the signs that standard output cannot encode, as when Windows redirects it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    line = _line(plain(text))
    lacking = {ord(s): word for s, word in _SPELLED.items() if not s.encode(encoding, "ignore")}
    return line.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)


def _block(block: Block, render: Callable[[Text], str], table_format: str) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {render(block.text)}"
        case Paragraph():
            return render(block.text)
        case Bullets():
            return "\n".join(f"- {render(item)}" for item in block.items)
        case Plot():
            caption = render(block.caption)
            return f"![{caption}]({FIGURE_FOLDER}/{block.name}.png)\n\n{caption}"
        case Table():
            sides = [
                "left" if i < block.text_columns else "right" for i in range(len(block.header))
            ]
            return tabulate(
                [[render(cell) for cell in row] for row in block.rows],
                [render(name) for name in block.header],
                tablefmt=table_format,
                disable_numparse=True,
                colalign=sides if block.rows else None,
            )


def _markdown(text: Text) -> str:
    return _BLOCK_START.sub(r"\1\\\2", "".join(map(_span, spans(text))).strip())


def _span(span: Span) -> str:
    if isinstance(span, Strong):
        return f"**{_span(span.text.strip())}**"
    if isinstance(span, Code):
        code = _line(span.text)
        return _span(code) if set(code) & set("`|<") or not code else f"`{code}`"
    escaped = _MARKUP.sub(r"\\\g<0>", _line(span))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _line(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text)
