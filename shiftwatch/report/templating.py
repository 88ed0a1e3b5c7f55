"""Turns blocks into HTML, and wraps a page with its style, script and Content-Security-Policy."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from shiftwatch.report.wording import printable

_FOLDER = Path(__file__).parent / "templates"
_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RIGHT_TO_LEFT = re.compile(f"[{_RTL}](?:[\\w{_RTL}]|[ \u200c\u200d-]+(?=[{_RTL}]))*")


def _as_shown(value: object) -> object:
    """Right-to-left words are isolated, or they would carry the figures and names beside them the other way."""
    if type(value) is not str or (value.isascii() and value.isprintable()):
        return value
    return _RIGHT_TO_LEFT.sub("\u2068\\g<0>\u2069", printable(value))


_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # a template is compiled for a single page, so optimising costs more than it saves
    finalize=_as_shown,
)


class Block:
    """A part of a page. It draws itself with the template named after its class, compiled on first use."""

    def __html__(self) -> str:
        return _TEMPLATES.get_template(f"{type(self).__name__.lower()}.html").render(vars(self))


def render_page(template: str, *, script: str = "page.js", revision: int | None = None, **values: object) -> str:
    """`revision` marks a stored report, which may load the links that are kept beside it."""
    return _TEMPLATES.get_template(template).render(**_assets(script, bool(revision)), revision=revision, **values)


@cache
def asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@cache
def _assets(script_name: str, stored: bool) -> dict[str, Markup]:
    style = "".join(asset(name) for name in ("page.css", "tables.css", "charts.css"))
    # The policy forbids style attributes, so a bar takes its length from a class.
    style += "".join(f".w{length}{{--w:{length}}}" for length in range(101))
    script, beside = asset(script_name), " 'self' file:" if stored else ""
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}{beside}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return {"style": Markup(style), "script": Markup(script), "policy": Markup(policy)}


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
