"""What the metric is likely to be tonight, from the labels of recent batches.

It is kept apart from `expected`: a baseline that followed a drifting model would hide the drift.
"""

from collections.abc import Sequence

from shiftwatch.analysis.views import Views
from shiftwatch.data.survey import Survey
from shiftwatch.data.table import Table
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AuditSettings


def forecast(
    survey: Survey, views: Views, recent: Sequence[Table], scorer: Scorer, settings: AuditSettings
) -> dict[str, Estimate]:
    return {}
