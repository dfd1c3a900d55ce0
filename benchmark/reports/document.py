"""The blocks of a report. All their text is plain: each writer escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


type Span = str | Strong | Code
type Text = Span | tuple[Span, ...]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    text_columns: int = 1
    """How many leading columns are left-aligned. The rest hold figures."""


@dataclass(frozen=True)
class Plot:
    name: str
    """The image's file name, without its ending. Never taken from user text."""
    caption: str
    draw: Callable[[Figure], object]
    size: tuple[float, float] = (8.0, 3.6)


type Block = Heading | Paragraph | Bullets | Table | Plot


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]


def spans(text: Text) -> tuple[Span, ...]:
    return text if isinstance(text, tuple) else (text,)


def plain(text: Text) -> str:
    return "".join(span if isinstance(span, str) else span.text for span in spans(text))
