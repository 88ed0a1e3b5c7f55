"""The blocks of text that pages are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftwatch.report.templating import Block
from shiftwatch.report.wording import Tone, rule_title, worst_first
from shiftwatch.results.audit import Alert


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
class Alerts(Block):
    alerts: Sequence[tuple[Flag, str, str]]  # severity, rule, message


def severity_flag(severity: str) -> Flag:
    return Flag(severity.title(), "bad" if severity == "critical" else "warn")


def list_alerts(alerts: tuple[Alert, ...]) -> Alerts:
    return Alerts([(severity_flag(each.severity), rule_title(each.rule), each.message) for each in worst_first(alerts)])
