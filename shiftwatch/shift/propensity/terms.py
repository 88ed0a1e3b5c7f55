"""Additive terms over coded features, and which of them differ between two samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtri

from shiftwatch.arrays import Floats
from shiftwatch.stats.bins import MISSING, Codes
from shiftwatch.stats.design import Coded, Dense, Design

FALSE_TERM_RATE = 0.01  # of each test for shifted terms, over all features; a choice
MOST_TERMS = 160  # beyond one for each feature, for speed
TERMS_WORTH_CODING = 6  # for each feature; with fewer, a dense matrix is faster. The results are the same
STEPS = 16  # coarse bins of a numeric feature; a choice
ONE_SIDED_PRIOR = 25.0  # a wide variance, since the log ratio is extreme where one side has no rows
# Choices: a code is one-sided with this many rows due and this many times fewer seen, and a term needs so many in all.
ROWS_DUE, SHORTFALL, TOTAL_DUE = 5, 50, 30
STEP_PRIOR = 4  # at most this many times the noise, so that steps only touch up the smooth terms; a choice
LEAST_RANK = 1e-3  # keeps a normal score within about 3


@dataclass(frozen=True)
class CandidateTerms:
    """For each feature, `tables[code, term]`, scaled to unit variance in the pooled sample.

    A numeric feature's first term is its normal score; then come that score's square, and whether it is missing.
    """

    tables: Sequence[Floats]
    steps: Sequence[Floats]  # coarse indicators, for shapes that the smooth terms miss
    ordered: Sequence[bool]


@dataclass(frozen=True)
class Terms:
    """Chosen terms, with the variance to expect of each coefficient."""

    features: Sequence[int]
    tables: Sequence[Floats]
    priors: Floats

    def design(self, codes: Codes) -> Design:
        features, owner = np.unique(self.features, return_inverse=True)
        if len(owner) >= TERMS_WORTH_CODING * len(features):
            places = [np.flatnonzero(owner == at) for at in range(len(features))]
            tables = [np.column_stack([self.tables[term] for term in place.tolist()]) for place in places]
            return Coded(list(codes.values[features].astype(np.intp)), tables, places)
        columns = np.empty((len(self.features), len(codes)))
        for column, feature, table in zip(columns, self.features, self.tables, strict=True):
            table.take(codes.values[feature], out=column, mode="clip")
        return Dense(columns.T)

    def means(self, counts: Sequence[Floats]) -> Floats:
        return np.array([counts[f] @ t / counts[f].sum() for f, t in zip(self.features, self.tables, strict=True)])

    def apply(self, codes: Codes, coefficients: Floats) -> Floats:
        """design @ coefficients, with one look-up for each feature."""
        combined: dict[int, Floats] = {}
        for feature, table, coefficient in zip(self.features, self.tables, coefficients, strict=True):
            combined[feature] = combined.get(feature, 0) + coefficient * table
        return sum((table.take(codes.values[feature]) for feature, table in combined.items()), np.zeros(len(codes)))


def candidate_terms(counts: Sequence[Floats], ordered: Sequence[bool]) -> CandidateTerms:
    tables, steps = [], []
    for count, is_ordered in zip(counts, ordered, strict=True):
        present = np.arange(len(count)) != MISSING
        if is_ordered:
            share = count * present / max(1.0, count[present].sum())
            rank = np.clip(np.cumsum(share) - share / 2, LEAST_RANK, 1 - LEAST_RANK)
            score = (ndtri(rank) - share @ ndtri(rank)) * present
            square = (score**2 - share @ score**2) * present
            tables.append(_standardised(np.column_stack([score, square, ~present]), count))
            step = np.where(present, (rank * STEPS).astype(int), STEPS)
            steps.append(_standardised(np.equal.outer(step, np.arange(STEPS)).astype(float), count))
        else:
            tables.append(_standardised(np.eye(len(count)), count))
            steps.append(tables[-1][:, :0])
    return CandidateTerms(tables, steps, ordered)


def _standardised(table: Floats, counts: Floats) -> Floats:
    share = counts / counts.sum()
    centred = table - share @ table
    spread = np.sqrt(share @ centred**2)
    return np.asarray(centred[:, spread > 1e-9] / spread[spread > 1e-9])


def shifted_terms(
    candidates: CandidateTerms, first: Sequence[Floats], second: Sequence[Floats], *, steps: bool = False
) -> Terms:
    """The terms whose means differ beyond chance, and under a shared prior those that differ only in bulk."""
    if not first:  # every feature is batch-level
        return Terms([], [], np.zeros(0))
    noise = 1 / first[0].sum() + 1 / second[0].sum()
    moves = [b / b.sum() - a / a.sum() for a, b in zip(first, second, strict=True)]
    gaps = [move @ table for move, table in zip(moves, candidates.tables, strict=True)]
    bar = noise * ndtri(FALSE_TERM_RATE / 2 / max(1, sum(map(len, gaps)))) ** 2
    chosen: list[tuple[float, int, Floats]] = []
    quiet = []
    for feature, (gap, table) in enumerate(zip(gaps, candidates.tables, strict=True)):
        if not len(gap):
            continue
        if (gap**2).max() > bar or _excess(gap, noise, FALSE_TERM_RATE / len(gaps)):
            shared = max((gap**2).mean() - noise, noise)
            chosen += [(max(g**2, shared), feature, column) for g, column in zip(gap, table.T, strict=True)]
            chosen += [(ONE_SIDED_PRIOR, feature, table) for table in _one_sided(first[feature], second[feature])]
            if steps:
                chosen += [(min(shared, STEP_PRIOR * noise), feature, column) for column in candidates.steps[feature].T]
        elif candidates.ordered[feature]:
            quiet.append(feature)
    if thin := _excess(np.array([gaps[feature][0] for feature in quiet]), noise, FALSE_TERM_RATE):
        chosen += [(thin, feature, candidates.tables[feature][:, 0]) for feature in quiet]
    chosen.sort(key=lambda term: -term[0])
    del chosen[MOST_TERMS + len(gaps) :]
    return Terms([term[1] for term in chosen], [term[2] for term in chosen], np.array([term[0] for term in chosen]))


def _one_sided(first: Floats, second: Floats) -> list[Floats]:
    """Indicators of the codes that one sample fills and the other leaves: a smooth term would bend to reach them."""
    tables = []
    for own, other in ((first, second), (second, first)):
        due = own * other.sum() / own.sum()
        if (left := (due >= ROWS_DUE) & (other <= due / SHORTFALL)).any() and due[left].sum() >= TOTAL_DUE:
            tables.append(left - np.average(left, weights=first + second))
    return tables


def _excess(gaps: Floats, noise: float, rate: float) -> float:
    """The variance of these gaps beyond noise, or 0 where chance explains them."""
    if not len(gaps) or chdtrc(len(gaps), gaps @ gaps / noise) >= rate:
        return 0.0
    return float(gaps @ gaps / len(gaps) - noise)
