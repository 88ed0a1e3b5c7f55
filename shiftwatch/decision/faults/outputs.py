"""Whether the outputs still follow the inputs, and if not, which."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from shiftwatch.decision.faults.usual import MOST, RECENT
from shiftwatch.decision.ordinary import FEWEST_NIGHTS, HIGH_QUANTILE, MODERATE_PSI, Ordinary
from shiftwatch.results.audit import Audit, OutputTest, ScoreShift

SIGNIFICANCE = 1e-3  # stricter than the rest: weights leave traces of a shift in the outputs
SMALLEST_PSI = 0.03  # beyond what noise and those traces give
MISFIT_STEP = 0.15  # as if this share of the outputs had been given to other rows
FOLLOWED = 0.3  # the correlation from which outputs are said to follow a feature
LOST = 0.4  # of that correlation, below which they no longer do


def mark_outputs(outputs: ScoreShift, ordinary: Ordinary) -> ScoreShift:
    if not outputs.tests:  # none could be made, or the audit is older than they are
        return outputs

    def excess(at: int, night: Audit) -> float | None:
        tests = night.score_shift.tests if night.score_shift else ()
        return tests[at].excess_psi if len(tests) == len(outputs.tests) else None

    failed = (_fails(test, ordinary.figures(partial(excess, at)), ordinary) for at, test in enumerate(outputs.tests))
    return replace(outputs, unexplained=any(failed) or _misfits(outputs.misfit, ordinary))


def _fails(test: OutputTest, usual: list[float], ordinary: Ordinary) -> bool:
    """A season that validation lacks strains a test a little more each night, and a fault all at once."""
    allowed = SMALLEST_PSI
    if ordinary.differ:
        allowed = MODERATE_PSI + (max(0.0, 2 * max(usual) - float(np.median(usual))) if usual else 0)
    return test.p_value < SIGNIFICANCE and test.excess_psi > allowed


def _misfit(night: Audit) -> float | None:
    return night.score_shift.misfit if night.score_shift else None


def _misfits(misfit: float | None, ordinary: Ordinary) -> bool:
    """Whether the outputs suit the features less than on any ordinary night, or than on most for a second night."""
    nights = ordinary.figures(_misfit)
    if misfit is None or len(nights) < FEWEST_NIGHTS:  # validation's periods have had their say in the tests
        return False
    usual = [period.misfit for period in ordinary.periods if period.misfit is not None] + nights
    held = min(misfit, _misfit(ordinary.nights[-1]) or 0)
    return (
        misfit >= max(usual) + MISFIT_STEP or held >= float(np.quantile(usual[-RECENT:], HIGH_QUANTILE)) + MISFIT_STEP
    )


def what_is_not_followed(ordinary: Ordinary) -> str | None:
    summary, kept = ordinary.measured.summary, {}
    for name, usual in ordinary.columns.items():
        before, now = (
            usual.recent.of(lambda night: night.association),
            summary.columns[name].association if summary else None,
        )
        if now is not None and len(before) and np.median(before) >= FOLLOWED:
            kept[name] = (float(np.median(before)), now / float(np.median(before)))
    if not kept:
        return None
    outputs = "predictions" if ordinary.measured.task == "regression" else "scores"
    shares = [share for _, share in kept.values()]
    if max(shares) < -LOST:
        return f"The {outputs} run against every input that they used to follow: are they inverted?"
    if lost := [name for name, (_, share) in sorted(kept.items(), key=lambda item: -item[1][0]) if share < LOST]:
        cause = (
            "is the model served its values?"
            if len(lost) < len(kept) or len(kept) == 1
            else "are they joined to the right rows?"
        )
        return f"The {outputs} no longer follow {' and '.join(map(repr, lost[:2]))}: {cause}"
    return (
        f"The {outputs} follow every input less closely: are some joined to the wrong rows?"
        if max(shares) < MOST
        else None
    )
