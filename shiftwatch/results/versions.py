"""Views of an audit that covers several versions of a model."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from shiftwatch.results.audit import Measurements

M = TypeVar("M", bound=Measurements)


def largest(versions: Sequence[M]) -> M:
    return max(versions, key=lambda version: version.rows.production)


def inputs_only(measured: M) -> M:
    """Without all that depends on which model scored the rows."""
    summary = measured.summary and replace(
        measured.summary,
        columns={name: replace(column, association=None) for name, column in measured.summary.columns.items()},
    )
    return replace(
        measured,
        primary_metric=None,
        metrics={},
        power=None,
        score_shift=None,
        segments=(),
        classes=None,
        calibration=None,
        threshold=None,
        challengers=(),
        remedy=None,
        summary=summary,
        model_sketch={},
    )
