"""The champion against its challengers, across batches: each batch is one paired observation (Demšar, 2006)."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from shiftwatch.nightly.store.entry import Entry
from shiftwatch.results.history import ChallengerRanking, Standing

SIGNIFICANCE = 0.05  # the usual chance of a false finding


def rank_challengers(entries: Sequence[Entry]) -> ChallengerRanking | None:
    """The challengers of the newest labelled batch, over every labelled batch with the same primary metric."""
    labelled = [entry for entry in entries if entry.advantages]
    if not labelled:
        return None
    newest = labelled[-1]
    rounds = [entry.advantages for entry in labelled if entry.summary.metric == newest.summary.metric]
    margins = {name: [batch[name] for batch in rounds if name in batch] for name in newest.advantages}
    sign = 1 if newest.higher_is_better else -1
    standings = tuple(
        _standing(name, margins[name], sign, p_value, ahead)
        for name, (p_value, ahead) in zip(margins, _signed_ranks(list(margins.values())), strict=True)
    )
    return ChallengerRanking(newest.summary.metric or "", _friedman(rounds, list(margins)), standings)


def _signed_ranks(margins: list[list[float]]) -> list[tuple[float, bool]]:
    """For each challenger, Wilcoxon's p-value after Holm's correction, and whether its ranks lean its way."""
    import numpy as np
    from scipy.stats import rankdata, wilcoxon

    from shiftwatch.stats.bootstrap import holm

    decided = [np.array([margin for margin in sample if margin != 0]) for sample in margins]
    p_values = holm(np.array([wilcoxon(sample).pvalue if len(sample) > 1 else 1.0 for sample in decided]))
    leanings = [bool(rankdata(np.abs(sample)) @ np.sign(sample) > 0) for sample in decided]
    return list(zip(map(float, p_values), leanings, strict=True))


def _standing(name: str, margins: list[float], sign: int, p_value: float, ahead: bool) -> Standing:
    outcome: Literal["better", "worse", "unclear"] = (
        "unclear" if p_value >= SIGNIFICANCE else "better" if ahead else "worse"
    )
    wins = sum(margin > 0 for margin in margins)
    return Standing(name, len(margins), wins, sign * median(margins), p_value if len(margins) > 1 else None, outcome)


def _friedman(rounds: list[dict[str, float]], names: list[str]) -> float | None:
    from scipy.stats import friedmanchisquare

    complete = [[0.0, *(batch[name] for name in names)] for batch in rounds if batch.keys() >= set(names)]
    if len(names) < 2 or len(complete) < 2 or not any(map(any, complete)):
        return None
    return float(friedmanchisquare(*zip(*complete, strict=True)).pvalue)
