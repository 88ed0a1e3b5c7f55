"""Audits and histories built by hand, so that each page can be tested in any state and at any size."""

import math
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from shiftwatch.results import audit as a
from shiftwatch.results import details as d
from shiftwatch.results import history as h
from shiftwatch.results.estimate import Estimate, undefined
from shiftwatch.results.features import Conversion, FeatureDrift, Histogram, LeftOut, QualityIssue
from shiftwatch.settings import AuditSettings

NOW = datetime(2026, 3, 10, 9, tzinfo=UTC)
NO_LABELS = undefined("The batch has no labels yet.")
HOSTILE = '</script><img src=x onerror="alert(1)">\x1b[2J|*x*'
GAP_ALERT = a.Alert("gap", "critical", "Accuracy is 6.0 points below what the data mix explains.")
AUC_ALERT = a.Alert("shift_auc", "warning", "The shift AUC is 0.74, above 0.60.")


def around(value, half=0.01):
    return Estimate(value, value - half, value + half)


def histogram(bins=11, level="from"):
    tilted = [1 + index for index in range(bins)]
    production = tuple(weight / sum(tilted) for weight in tilted)
    labels = tuple(f"{level} {1000 * index:,} to {1000 * index + 1000:,}" for index in range(bins))
    return Histogram(labels, (1 / bins,) * bins, production, production)


def feature(name, psi, importance, bins=11, level="from"):
    chart = histogram(bins, level)
    return FeatureDrift(
        name, "numeric", psi, psi / 50, psi > 0.1, importance, 1e-5, psi / 2, psi / 8, chart, None, -0.01
    )


def metric(title="Accuracy"):
    levels = (around(0.85), around(0.821), around(0.82), around(0.76))
    return a.Metric(
        title, True, "share", *levels, around(-0.06, 0.015), around(-0.03), judged=True, degraded=True, harmed=True
    )


def classes(names):
    count = len(names)
    matrix = tuple(tuple((0.8 if i == j else 0.2 / (count - 1)) / count for j in range(count)) for i in range(count))
    measure = d.ClassMetric(around(0.8), around(0.8), around(0.8), around(0.7))
    rows = tuple(d.ClassRow(name, measure, measure, measure, measure) for name in names)
    mistakes = (d.Confusion(names[0], names[1], 0.02, 0.05),)
    return d.Classes(names, rows, matrix, matrix, matrix, matrix, mistakes, "Absent classes are left out of averages.")


def decisions(name):
    points = tuple(d.ReliabilityPoint(n / 10, (n / 10) ** 1.3, 0.1) for n in range(1, 10))
    remedy = d.Recalibration("platt", around(-0.01, 0.004), True, "sigmoid(1.2 logit(s) - 0.3)")
    curve = tuple((n / 20, 100 + (n - 6) ** 2) for n in range(21))
    rival = (around(0.84), around(0.8), around(0.02), around(0.04))
    duel = d.McNemar(80, 280, 3.5, 0.0)
    return {
        "calibration": d.Calibration((d.Reliability("observed", points, 0.06, 0.01),), "observed", (remedy,)),
        "threshold": d.Threshold("observed", 0.5, 0.3, 0.25, around(116, 9), around(100, 9), around(16, 5), curve),
        "challengers": (d.Challenger(name, "accuracy", *rival, "observed", 0.002, "better", duel),),
    }


def audit(code="model_degraded", name="age", **changes):
    """Every section is filled, and `name` stands wherever a user's text can."""
    steps = (around(0.85), around(-0.03), around(-0.06, 0.015), around(-0.01, 0.005), around(0.75))
    slice_ = (around(0.8, 0.03), around(0.8, 0.03), around(0.6, 0.04), around(-0.2, 0.05))
    summary = f"Accuracy is 76.0%, where {name} explains 82.0%."
    full = a.Audit(
        task="binary",
        rows=a.RowCounts(20_000, 5_000, 5_000),
        verdict=a.Verdict(code, summary, "Check the model.", "accuracy"),
        shift=a.Shift(0.74, 0.73, 0.75, 1e-9, "lightgbm", 0.51, 0.6, 0.85, histogram()),
        weights=a.Weights(9_000, 0.45, 12.0, 12.0, 0.002, ("under 1", "1 and over"), (0.7, 0.3)),
        overlap=a.Overlap(0.04, (a.Region(f"{name} > 89", f'"{name}" > 89', 200, 0, 0.04, (name,)),)),
        primary_metric="accuracy",
        metrics={"accuracy": metric()},
        decomposition=a.Decomposition("accuracy", *steps),
        power=a.Power("accuracy", 0.021, 0.02, 5_600),
        labels_wanted=a.LabelsWanted(600, 0.02, decline=True),
        score_shift=a.ScoreShift(0.2, 0.01, 0.4, False, histogram()),
        features=(
            feature(name, 0.4, 0.6, level=name),
            feature("stay", 0.9, 0.3),
            *(feature(f"lab_{n}", 0.01 * n, 0.02) for n in range(5)),
        ),
        left_out=(LeftOut(f"{name}_id", "It identifies a row."),),
        converted=(Conversion(name, "Text was read as numbers."),),
        embeddings=(a.Embedding("note", 768, 16, 0.62),),
        quality=(QualityIssue("nulls", name, "Nulls rose from 1% to 9%."),),
        segments=(d.Segment(f"{name} < 50", f'"{name}" < 50', True, 0.1, 0.2, 500, *slice_, True),),
        classes=classes(("no", name)),
        alerts=(AUC_ALERT, replace(GAP_ALERT, message=summary)),
        findings=(
            a.Finding("gap", "accuracy", "critical", summary, "model_degraded"),
            a.Finding("shift_auc", None, "warning", AUC_ALERT.message),
            a.Finding("psi", name, "info", f"{name} has drifted."),
        ),
        notes=(f"{name} was read as numbers.",),
        provenance=a.Provenance("0.1.0", AuditSettings(label=name).record(), name, "b", "f" * 32, "e" * 32, name),
        run=a.Run("readmission", "2026-03-09", 1, "2026-03-10T02:30:00+00:00"),
        **decisions(name),
    )
    return replace(full, **changes)


def unlabelled():
    full = audit("shift_harmful", rows=a.RowCounts(20_000, 5_000, 0), segments=(), challengers=())
    return replace(
        full,
        metrics={
            "accuracy": replace(metric(), observed=NO_LABELS, gap=NO_LABELS, degraded=False, forecast=around(0.8))
        },
        decomposition=replace(full.decomposition, model=NO_LABELS, unknown_territory=NO_LABELS, observed=NO_LABELS),
        power=replace(full.power, smallest_drop=None),
    )


ORDINARY = a.OrdinaryRanges(
    *(28, 12, a.Range(0.7, 0.9), a.Range(0.0, 0.05), a.Range(4_000, 11_000)),
    *(a.Range(0.8, 0.86), a.Range(0.79, 0.87), a.Range(-0.02, 0.02)),
    psi={"age": a.Range(0.01, 0.05), "stay": a.Range(0.5, 1.5)},
)


def fault(column, **changes):
    found = a.Finding(
        "bad_data", column, "critical", f"{column!r} is 24 times its usual values.", "bad_data", "Fix it."
    )
    return replace(found, **changes)


def among_nights(*findings):
    """`stay` is far from validation on every night. The verdict and the alerts follow the findings."""
    first = next((each for each in findings if each.verdict), None)
    return audit(
        verdict=a.Verdict(first.verdict, first.message, first.action) if first else a.Verdict("stable", "Fine.", "No."),
        findings=(*findings, a.Finding("shift_auc", None, "info", AUC_ALERT.message, "shift_harmless")),
        alerts=tuple(a.Alert(f.cause, f.severity, f.message, f.subject) for f in findings if f.severity != "info"),
        ordinary=ORDINARY,
        time_column="seen_at",
        quality=(),
    )


def bare(code="inconclusive", **changes):
    """Only what every audit must have."""
    full = audit(code)
    least = a.Audit(
        task=None,
        rows=a.RowCounts(20_000, 8, 0, needed=100),
        verdict=a.Verdict(code, "The batch has 8 rows.", "Widen it."),
        shift=a.Shift(None, None, None, None, "lightgbm"),
        weights=a.Weights(None, None, None),
        overlap=a.Overlap(0.0, ()),
        provenance=full.provenance,
    )
    return replace(least, **changes)


def batch(night, verdict="stable", features=("age", "stay")):
    day = (date(2026, 3, 9) - timedelta(days=night)).isoformat()
    wave = math.sin(night / 5)
    return h.BatchSummary(
        *(day, 1, f"{day}T23:59:00+00:00", f"audits/{day}/1/report.html", verdict, "Accuracy is 82.0%.", 5_000, 5_000),
        *(around(0.62 + wave / 10), 9_000, 0.0, "accuracy", "Accuracy", "share", around(0.85)),
        expected=around(0.82 - wave / 50),
        observed=around(0.81 - wave / 40) if night else NO_LABELS,
        forecast=around(0.812 - wave / 45),
        psi={name: abs(math.sin(night / 9 + index)) ** 3 / (1 + index) for index, name in enumerate(features)},
        alerts=(),
        start=f"{day}T00:00:00+00:00",
        end=f"{date.fromisoformat(day) + timedelta(days=1)}T00:00:00+00:00",
    )


def status(name="readmission", verdict="stable", **changes):
    times = ("2026-03-10T02:30:00+00:00", "2026-03-11T03:30:00+00:00")
    return replace(h.JobStatus(name, name, "30 2 * * *", "UTC", batch(0, verdict), *times, None, (), 0), **changes)


def history(nights=30, features=("age", "stay"), **changes):
    batches = tuple(batch(night, features=features) for night in reversed(range(nights)))
    events = tuple(
        h.AlertEvent(each.audited_at, each.batch, "gap", state, "critical", GAP_ALERT.message, True)
        for each, state in zip(batches[::7], ("firing", "resolved") * nights, strict=False)
    )
    contest = h.ChallengerRanking(
        "accuracy", 0.03, (h.Standing(features[0], nights, nights // 2, 0.012, 0.04, "better"),)
    )
    return replace(h.JobHistory(status(), batches, events, 0.6, 0.85, contest), **changes)
