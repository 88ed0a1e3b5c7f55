"""The blocks of text that pages are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftwatch.report.templating import Block
from shiftwatch.report.wording import Tone


@dataclass
class Section(Block):
    anchor: str
    title: str
    lead: str  # the finding, in a sentence
    blocks: Sequence[Block | None] = ()


@dataclass
class Panels(Block):
    """Side by side where there is room."""

    panels: Sequence["Panel"]


@dataclass
class Panel(Block):
    title: str
    caption: str
    blocks: Sequence[Block | None]


@dataclass
class Note(Block):
    text: str


@dataclass
class Code(Block):
    """Text to copy exactly."""

    text: str
    what: str


@dataclass
class Flag(Block):
    """A state, shown by word and symbol as well as colour."""

    text: str
    tone: Tone


@dataclass
class Legend(Block):
    series: Sequence[tuple[str, str]]  # style, meaning


@dataclass
class Findings(Block):
    title: str
    lines: Sequence[tuple[Flag, str]]
    remark: str = ""
    most: int = 5  # shown until the reader asks for the rest, so that the first screen stays one


def severity_flag(severity: str) -> Flag:
    tones: dict[str, Tone] = {"Critical": "bad", "Warning": "warn"}
    return Flag(severity.title(), tones.get(severity.title(), "info"))
