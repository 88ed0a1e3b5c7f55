"""Which earlier nights are ordinary, and what they are like.

One night is never a random sample of validation: it has one weekday and one weather. So where there are enough
nights to compare with, the default rules ask whether tonight is unusual among them.
"""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from shiftwatch.decision.faults.usual import RECENT, Usual
from shiftwatch.decision.history import History
from shiftwatch.results.audit import Audit, Finding, Measurements, OrdinaryRanges, Range
from shiftwatch.results.summaries import ColumnSummary, NightSummary

FEWEST_NIGHTS = 7  # a week of days; fewer do not show how nights differ
MODERATE_PSI = 0.1  # the field's usual mark of a change worth noting
BAND = (0.025, 0.975)  # the ordinary range holds 95% of nights, as an interval holds 95% of draws
HIGH_QUANTILE = 0.9  # of the recent nights, so that a harmless change is ordinary once it has lasted three of 28
FAULTS = ("bad_data", "score_shift")  # a night with one of these says nothing of the healthy model
OF_THE_MODEL = ("score_shift", "gap", "level", "too_good")


class Ordinary:
    def __init__(self, measured: Measurements, history: History) -> None:
        self.measured, self.periods, self.nights = measured, history.periods, history.nights
        batches = [each.run.batch if each.run else None for each in (*self.nights, measured)]
        self._accepted = [
            (cause, subject, batches.index(at)) for at, cause, subject in history.accepted if at in batches
        ]
        self.known = len(self._summaries(range(len(self.nights)))) >= FEWEST_NIGHTS

    def is_accepted(self, finding: Finding, night: int) -> bool:
        """`night` is a place among the earlier nights, or the next for tonight."""
        return finding.accepted is not None or any(
            cause == finding.cause and subject in (None, finding.subject) and night <= until
            for cause, subject, until in self._accepted
        )

    def open_findings(self, night: int) -> list[Finding]:
        """Those that keep a night from being a reference, or a lasting fault would turn ordinary."""
        audit = self.nights[night]
        held = (f for f in audit.findings if f.lasting and self.is_trusted(audit, f.cause))
        return [finding for finding in held if not self.is_accepted(finding, night)]

    def is_trusted(self, night: Audit, cause: str) -> bool:
        """Real nights often fail a single audit's tests, so those count only where the model kept on failing."""
        return bool(night.ordinary) or cause in self._trusted_early

    @cached_property
    def _trusted_early(self) -> set[str]:
        trusted = {"bad_data"}
        for cause in OF_THE_MODEL:
            early = [night for night in self.nights if not night.ordinary and cause in night.checked]
            if sum(any(f.cause == cause for f in night.findings) for night in early[-2:]) == 2:
                trusted.add(cause)
        return trusted

    @cached_property
    def _open(self) -> list[list[Finding]]:
        return [self.open_findings(night) for night in range(len(self.nights))]

    def without(self, *causes: str) -> list[Audit]:
        """The earlier nights that have no open finding of these causes."""
        held = zip(self.nights, self._open, strict=True)
        return [night for night, findings in held if not any(finding.cause in causes for finding in findings)]

    @cached_property
    def _sound_columns(self) -> dict[str, list[ColumnSummary]]:
        subjects = [{finding.subject for finding in findings} for findings in self._open]
        found = {}
        for name in self.measured.summary.columns if self.measured.summary else ():
            sound = self._summaries(night for night, held in enumerate(subjects) if name not in held)
            found[name] = [night.columns[name] for night in sound if name in night.columns]
        return found

    @cached_property
    def columns(self) -> dict[str, Usual]:
        """Tonight's columns that enough ordinary nights have."""
        return {name: Usual(nights) for name, nights in self._sound_columns.items() if len(nights) >= FEWEST_NIGHTS}

    @cached_property
    def new_columns(self) -> dict[str, Usual]:
        """A job's other columns, with validation as a whole for their first night."""
        pooled = self.measured.summary.validation if self.measured.summary else {}
        return {
            name: Usual([pooled[name], *nights] if name in pooled else nights)
            for name, nights in self._sound_columns.items()
            if self.measured.run and name not in self.columns
        }

    @cached_property
    def differ(self) -> bool:
        """Whether ordinary nights differ from validation by more than row noise, which a single audit's tests deny.

        docs/nights.md lists what each rule does then.
        """
        return any(not usual.calendar and usual.typical_psi >= MODERATE_PSI for usual in self.columns.values())

    def figures(self, figure: Callable[[Audit], float | None], *causes: str) -> list[float]:
        """A figure on the recent nights that have no open fault, nor a finding of these causes."""
        return [value for night in self.without(*FAULTS, *causes)[-RECENT:] if (value := figure(night)) is not None]

    def ranges(self) -> OrdinaryRanges | None:
        if not self.known:
            return None
        name = self.measured.primary_metric or ""
        periods = [period.metrics[name] for period in self.periods if name in period.metrics]

        def of_metric(part: str) -> list[float]:
            return self.figures(
                lambda n: getattr(n.metrics[name], part).value if name in n.metrics else None, "gap", "expected_drop"
            )

        return OrdinaryRanges(
            periods=sum(period.summary is not None for period in self.periods),
            nights=sum(night.summary is not None for night in self.nights),
            shift_auc=_band(self.figures(lambda night: night.shift.auc)),
            unknown_share=_band(self.figures(lambda night: night.overlap.unknown_share, "unknown_share")),
            ess=_band(self.figures(lambda night: night.weights.ess)),
            expected=_band([period.expected for period in periods] + of_metric("expected")),
            observed=_band([period.observed for period in periods] + of_metric("observed")),
            gap=_band([period.observed - period.expected for period in periods] + of_metric("gap")),
            psi={name: band for name, usual in self.columns.items() if (band := _band([n.psi for n in usual.nights]))},
        )

    def _summaries(self, nights: Iterable[int]) -> list[NightSummary]:
        large = (self.nights[night] for night in nights if not self.nights[night].rows.shortfall)
        every = (*(period.summary for period in self.periods), *(night.summary for night in large))
        return [summary for summary in every if summary]


def _band(values: list[float]) -> Range | None:
    return Range(*np.quantile(values, BAND).round(6).tolist()) if len(values) >= FEWEST_NIGHTS else None
