"""Data quality findings. Each allows for chance, so that a clean batch has none."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc

from shiftwatch.dataset.batch_level import MOSTLY, NEARLY_ALL, may_be_constant, most_nulls
from shiftwatch.dataset.parts import Summary
from shiftwatch.dataset.periods import Periods
from shiftwatch.dataset.profile import Counts, LevelScale, NumberScale, Profile, commonest
from shiftwatch.dataset.rows import Rows
from shiftwatch.formatting import percent
from shiftwatch.results.features import QualityIssue
from shiftwatch.sources.cells import PENDING
from shiftwatch.sources.limits import FEWEST_SHOWN, TEXT_LENGTH

SURPRISE = 1e-3  # the chance that a clean batch shows one kind of finding in any of its features
NOTABLE = 0.01  # the smallest change in a share of rows that is reported


def named(counts: dict[str, int]) -> str:
    """The commonest few values that are not rare enough to point to a person."""
    shown = [repr(name[:60]) for name, count in counts.items() if count >= FEWEST_SHOWN][:3]
    return f", such as {', '.join(shown)}" if shown else ""


@dataclass(frozen=True)
class Inspector:
    """Checks features. `independent` is the number of independent units on each side."""

    independent: tuple[int, int]
    features: int

    def rose(self, before: float, after: float) -> bool:
        """Whether a share of rows is higher in production, by enough to matter and beyond chance."""
        if after - before < NOTABLE:
            return False
        ours, theirs = self.independent
        if before > 1 - after:  # the test below is for the rarer outcome
            before, after, ours, theirs = 1 - after, 1 - before, theirs, ours
        # Given their total, the count on one side is binomial.
        return bool(betainc(after * theirs, before * ours + 1, theirs / (ours + theirs)) < SURPRISE / self.features)

    def why_broken(
        self, profile: Profile, words: int, name: str, sides: tuple[Rows, Rows], periods: Periods | None
    ) -> tuple[str, str] | None:
        """The check that a feature fails so badly that it cannot be audited, and how."""
        before, after = profile.validation, profile.production
        was, now = before.share(-1), after.share(-1)
        # An outage is news even where it spans few units, so chance is judged on rows.
        emptied = replace(self, independent=(before.rows, after.rows)).rose(was, now)
        if words > MOSTLY * (after.rows - after.nulls + words) and emptied:
            return "changed_type", "turned from numbers to words in production."
        worst = most_nulls(sides[0].features[name], periods) if now > MOSTLY and periods and periods.comparable else was
        if now == 1 and emptied and (worst == was or worst < NEARLY_ALL):
            return "nulls", "is null on every production row."
        if now > MOSTLY and now - worst > MOSTLY * NEARLY_ALL and emptied:
            return "nulls", f"is mostly null: {percent(now)} of production, against {percent(was)} of validation."
        if _words_became_numbers(profile):
            return "changed_type", "turned from words to numbers in production."
        if (value := only_value(profile, after)) is not None:
            ours = sides[0].features[name]
            column = ours.drop_nulls()
            share = int((column == value).sum()) / column.len()
            usual = max(share, 1 / column.n_unique()) ** (self.independent[1] * (1 - now) - 1)
            if (
                share < NEARLY_ALL
                and usual < SURPRISE / self.features
                and not may_be_constant(ours, value, sides[1], periods)
            ):
                return "constant", "went constant: it has one value in production, and varies in validation."
        return None

    def inspect(self, name: str, profile: Profile, words: tuple[int, int]) -> Iterator[QualityIssue]:
        for check, message in self._remarks(profile, words):
            yield QualityIssue(check, name, f"{name!r}: {message}")

    def _remarks(self, profile: Profile, words: tuple[int, int]) -> Iterator[tuple[str, str]]:
        before, after = profile.validation, profile.production
        for role, count in zip(("validation", "production"), words, strict=True):
            if count:
                yield "not_numbers", f"Values that cannot be read count as missing: {count:,} in {role}."
        was, now = before.share(-1), after.share(-1)
        if self.rose(was, now) or self.rose(1 - was, 1 - now):
            yield "nulls", nulls_moved(profile)
        if isinstance(profile.scale, NumberScale):
            yield from self._numbers(before, after)
        else:
            # Good and Turing: fresh rows show a new level as often as validation's rows are alone in theirs.
            chance, unseen = np.count_nonzero(before.bins[:-2] == 1) / before.rows, after.share(-2)
            if self.rose(chance, unseen):
                examples = named(commonest(after.unseen, 3))
                yield "unseen_levels", f"{percent(unseen)} of rows have levels that validation never had{examples}."
        constant = only_value(profile, before)
        others = after.below + after.above + after.unseen.total()
        if constant is not None and self.rose(0, others / after.rows):
            yield "constant_changed", "It is constant in validation, and takes other values in production."

    def _numbers(self, before: Counts, after: Counts) -> Iterator[tuple[str, str]]:
        was, now = (int(counts.bins[-3:-1].sum()) for counts in (before, after))
        if now and (not was or self.rose(was / before.rows, now / after.rows)):
            share = percent(now / after.rows)
            yield "infinities", f"{share} of values are infinite, against {percent(was / before.rows)} in validation."
        outside = (after.below + after.above - now) / after.rows
        if self.rose(2 / (self.independent[0] + 1), outside):
            yield "out_of_range", f"{percent(outside)} of values are outside validation's range."


def nulls_moved(profile: Profile) -> str:
    was, now = (counts.share(-1) for counts in (profile.validation, profile.production))
    return f"Nulls {'rose' if now > was else 'fell'} from {percent(was)} to {percent(now)}."


def only_value(profile: Profile, counts: Counts) -> float | str | None:
    """The value of a column that has exactly one, nulls aside."""
    if isinstance(profile.scale, NumberScale):
        return counts.least if counts.least == counts.most else None
    filled = np.flatnonzero(counts.bins[:-1])
    if len(filled) != 1 or len(counts.unseen) > 1:
        return None
    return next(iter(counts.unseen)) if counts.unseen else str(profile.scale.levels[int(filled[0])])


def why_uninformative(profile: Profile) -> str | None:
    before, after = profile.validation, profile.production
    if before.nulls == before.rows:
        if after.nulls == after.rows:
            return "It is null on every row of both sides."
        return "It is null on every validation row, so there is nothing to compare production with."
    value = only_value(profile, before)
    same = value is not None and value == only_value(profile, after) and not before.nulls and not after.nulls
    return "It has the same single value on both sides." if same else None


def _words_became_numbers(profile: Profile) -> bool:
    after = profile.production
    if not isinstance(profile.scale, LevelScale) or after.bins[-2] <= NEARLY_ALL * (after.rows - after.nulls):
        return False
    number = r"^[-+]?[\d.]+(e[-+]?\d+)?$"
    return (
        all(re.match(number, level) for level in after.unseen) and not profile.scale.levels.str.contains(number).any()
    )


def inspect_outcomes(
    ours: Summary, theirs: Summary, rows: tuple[int, int], label: str | None
) -> Iterator[QualityIssue]:
    for role, summary, count in zip(("validation", "production"), (ours, theirs), rows, strict=True):
        if lost := count - summary.outcome_counts.usable:
            message = (
                f"The score or prediction is null or unreadable on {lost:,} {role} rows ({percent(lost / count)}), "
                "which are left out of the metrics."
            )
            share, usual = lost / count, 1 - ours.outcome_counts.usable / rows[0]
            rise = share - usual if Inspector(rows, 1).rose(usual, share) else 0.0
            yield QualityIssue("null_outputs", None, message, role == "production" and share > MOSTLY, rise)
    if label is not None and (lost := rows[0] - ours.outcome_counts.labelled):
        message = (
            f"{lost:,} validation rows ({percent(lost / rows[0])}) have no label, and are left out of the metrics."
        )
        yield QualityIssue("null_labels", label, message)
    strange = theirs.remarks.strange_labels
    if "" in strange:
        yield QualityIssue(
            "not_numbers", label, f"Labels that are not numbers count as missing: {strange['']:,} in production."
        )
    elif strange:
        # A class is a name that the model's owner chose, so a few rare ones may be shown. Many are free text.
        shown = dict.fromkeys(commonest(strange, 3), FEWEST_SHOWN) if len(strange) <= 3 else commonest(strange, 3)
        message = f"{strange.total():,} production rows have a label that validation never had{named(shown)}. "
        if theirs.remarks.binary_labels:
            broken = _replaced_a_class(ours.remarks.binary_labels, theirs.remarks.binary_labels, strange)
            message += (
                "They seem to stand for a class: spell it as validation does."
                if broken
                else "They count as unlabelled."
            )
        else:
            broken = strange.total() > NEARLY_ALL * theirs.outcome_counts.labelled
            message += "They count as errors of the model."
        yield QualityIssue("unseen_labels", label, message, broken)


def _replaced_a_class(before: Counter[int], after: Counter[int], strange: Counter[str]) -> bool:
    """Whether a binary model's class is gone beyond chance, while words other than 'pending' and its like came."""
    words = [word for word in strange if word.lower() not in PENDING]
    others = sum(strange[word] for word in words) if after.total() or len(words) > 1 else 0  # one word alone is no pair
    gone = [count / before.total() for index, count in before.items() if not after[index]]
    return others > 0 and any((1 - share) ** (after.total() + others) < SURPRISE for share in gone)


def inspect_long_values(cut: tuple[Counter[str], Counter[str]]) -> Iterator[QualityIssue]:
    for role, counts in zip(("validation", "production"), cut, strict=True):
        for name, count in counts.items():
            message = f"{name!r}: Values of over {TEXT_LENGTH:,} characters were cut short: {count:,} in {role}."
            yield QualityIssue("long_values", name, message)


def inspect_ids(rows: Rows, name: str | None) -> Iterator[QualityIssue]:
    if name is not None:
        ids = rows.keys["id"].drop_nulls()
        if repeats := ids.len() - ids.n_unique():
            message = f"{repeats:,} of {len(rows):,} production rows repeat an earlier id."
            yield QualityIssue("duplicate_ids", name, message, rise=repeats / len(rows))
