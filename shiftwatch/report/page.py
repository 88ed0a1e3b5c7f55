"""The report of one audit, as one HTML file."""

from markupsafe import escape

from shiftwatch.report.text import terminal_summary
from shiftwatch.results.audit import Audit


def render_report(audit: Audit, *, job_page: str | None = None, evidently: str | None = None) -> str:
    return f"<!doctype html><meta charset=utf-8><title>shiftwatch</title><pre>{escape(terminal_summary(audit))}</pre>"
