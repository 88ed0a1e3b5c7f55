"""Unknown territory: the production rows for which validation has nothing to say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.schema import Feature
from shiftwatch.shift.conditions import Among, Between, Rule, between, rule_of
from shiftwatch.shift.encoding import Encoder, Numbers, level_counts, sorted_numbers
from shiftwatch.shift.model import ShiftModel
from shiftwatch.shift.propensity.classifier import Model, score_by_fold
from shiftwatch.stats import boxes
from shiftwatch.stats.bins import MISSING, Codes
from shiftwatch.stats.parallel import side_by_side
from shiftwatch.stats.sampling import distinct_count, pick
from shiftwatch.stats.support import FEWEST_ROWS, UNKNOWN_RATIO, beyond_chance, clear_between, strays, unsupported

MOST_RULES = 8  # so that the list stays short to read
MOST_LISTED_LEVELS = 200  # so that a rule's SQL stays usable
# Below this share, rows beyond validation's reach are the thin tail that any strong shift has. They stay in
# the comparison, and widen its intervals.
LEAST_DIFFUSE_SHARE = 0.08
LEAST_UNRULED_SHARE = 0.03  # of the batch must be such rows that no rule holds; both shares are choices
SEARCH_ROWS = 40_000  # of production in the search for a joint rule, for speed
SEARCH_FEATURES = 8  # the classifier's leading ones, likewise
RIM_ROWS = 1  # bounds fitted on half of the rows let in about this many of the other half
TARGET_SHARE, TARGET_ROWS = 0.002, 5  # the search aims beyond all but this much of validation; choices
SIZE_EXPONENT = 1.5  # a rough box's merit is its purity times the root of its hits; a choice
TRIES_PER_FEATURE = 20  # a round allowance for the tails and unseen levels that exact counts are tested on


@dataclass(frozen=True)
class DiffuseRegion:
    """Rows that the classifier places beyond all of validation."""

    encoder: Encoder
    models: Sequence[Model]
    cutoff: float

    def mask(self, rows: Rows) -> Bools:
        return score_by_fold(self.models[:1], self.encoder.encode(rows), np.zeros(len(rows), dtype=int)) > self.cutoff


@dataclass(frozen=True)
class UnknownRegions:
    rules: Sequence[Rule] = ()
    diffuse: DiffuseRegion | None = None

    @property
    def features(self) -> set[str] | None:
        """The features needed to place a row; None for all."""
        return None if self.diffuse else {name for rule in self.rules for name in rule.features}

    def masks(self, rows: Rows, held_out_logit: Floats | None = None) -> tuple[list[Bools], Bools]:
        """The rows in each rule, and all the unknown rows."""
        by_rule = [rule.mask(rows.features) for rule in self.rules]
        unknown = np.any([np.zeros(len(rows), dtype=bool), *by_rule], axis=0)
        if self.diffuse:
            unknown |= self.diffuse.mask(rows) if held_out_logit is None else held_out_logit > self.diffuse.cutoff
        return by_rule, unknown


class _Found(NamedTuple):
    rules: list[Rule]
    cutoff: float | None  # of a diffuse region


class _AcceptedRules:
    """The rules accepted so far, and the rows that they leave."""

    def __init__(self, shift_model: ShiftModel) -> None:
        self.frames = shift_model.validation.features, shift_model.production.features
        self.rules: list[Rule] = []
        self.known = np.ones(len(shift_model.side), dtype=bool)

    def mask(self, rule: Rule) -> Bools:
        return np.concatenate([rule.mask(frame) for frame in self.frames])

    def accept(self, rule: Rule, inside: Bools) -> None:
        self.rules.append(rule)
        self.known &= ~inside


def find_unknown_regions(shift_model: ShiftModel, dataset: Dataset, seed: int, label_free: Cache) -> UnknownRegions:
    """`label_free` is a cache for this batch and these settings alone."""
    rules, cutoff = label_free.value(_Found, "regions", lambda: _search(shift_model, dataset, seed))
    if cutoff is None:
        return UnknownRegions(rules)
    return UnknownRegions(rules, DiffuseRegion(shift_model.encoder, shift_model.propensity.models, cutoff))


def _search(shift_model: ShiftModel, dataset: Dataset, seed: int) -> _Found:
    found = _AcceptedRules(shift_model)
    _add_single_feature_rules(found, shift_model)
    while len(found.rules) < MOST_RULES and _add_joint_rule(found, shift_model, seed):
        pass
    rules = [*found.rules, *_rules_too_small_to_sample(dataset, shift_model.encoder.features, found.rules)][:MOST_RULES]
    cutoff, beyond = _beyond_validation(found, shift_model)
    _, ruled_or_not = shift_model.split(shift_model.propensity.logit > cutoff)
    unruled = shift_model.weights @ beyond / len(ruled_or_not)
    material = shift_model.production.share(ruled_or_not) >= LEAST_DIFFUSE_SHARE and unruled >= LEAST_UNRULED_SHARE
    return _Found(rules, cutoff if material and _confirmed(shift_model, beyond) else None)


def _add_single_feature_rules(found: _AcceptedRules, shift_model: ShiftModel) -> None:
    """These need no held-out rows: each has passed an exact test, corrected for every place that was tried."""
    candidates = [(rule, found.mask(rule)) for rule in _single_feature_rules(shift_model)]
    while candidates and len(found.rules) < MOST_RULES:
        best = max(range(len(candidates)), key=lambda at: np.count_nonzero(candidates[at][1] & found.known))
        rule, inside = candidates.pop(best)
        fresh = inside & found.known
        mostly_new = fresh.sum() > inside.sum() / 2 and _beyond_chance(shift_model, fresh)
        if mostly_new or _confirmed(shift_model, fresh):
            found.accept(rule, inside)


def _single_feature_rules(shift_model: ShiftModel) -> Iterator[Rule]:
    validation, production, tries = shift_model.validation, shift_model.production, len(shift_model.encoder.features)
    for at, (feature, coding) in enumerate(zip(shift_model.encoder.features, shift_model.encoder.columns, strict=True)):
        few, many = (np.count_nonzero(codes == MISSING) for codes in shift_model.split(shift_model.codes.values[at]))
        if unsupported(int(few), len(validation), int(many), len(production), tries):
            yield Rule((Among(feature, (None,)),))
        if isinstance(coding, Numbers):
            yield from (
                Rule((between(feature, *span, production.features[feature.name]),))
                for span in coding.unknown[:MOST_RULES]
            )
        else:
            yield from (
                Rule((condition,))
                for condition in _new_levels(feature, validation.features, production.features, tries)
            )


def _new_levels(feature: Feature, own: Columns, other: Columns, features: int) -> Iterator[Among]:
    """Levels that are common in production alone, by name; then, as one region, all that validation lacks."""
    own_counts = level_counts(feature.name, own)
    table = level_counts(feature.name, other).join(own_counts, on="level", how="left", maintain_order="left")
    many, few = table["rows"].to_numpy(), table["rows_right"].fill_null(0).to_numpy()
    tries = features * max(1, len(table))
    alone = unsupported(few, len(own), many, len(other), tries)
    unseen = (few == 0) & (many >= FEWEST_ROWS) & beyond_chance(few, len(own), many, len(other), tries)
    if named := table["level"].filter(alone | unseen).head(MOST_LISTED_LEVELS).to_list():
        yield Among(feature, tuple(named))
    common = own_counts.filter(pl.col("rows") >= FEWEST_ROWS)["level"]
    rest = int(many[~table["level"].is_in(common.implode()).to_numpy() & ~alone & ~unseen].sum())
    rare = int(own_counts.filter(pl.col("rows") < FEWEST_ROWS)["rows"].sum())
    if 0 < len(common) <= MOST_LISTED_LEVELS and unsupported(rare, len(own), rest, len(other), features):
        yield Among(feature, tuple(common), negated=True)


def _rules_too_small_to_sample(dataset: Dataset, features: Sequence[Feature], found: Sequence[Rule]) -> Iterator[Rule]:
    """From the exact counts over a batch that the models saw only a sample of."""
    if len(dataset.sample) == dataset.rows:
        return
    ruled = UnknownRegions(found).masks(dataset.sample)[1]
    tries = TRIES_PER_FEATURE * len(features)
    for feature in features:
        if not (outside := dataset.outside.get(feature.name)):
            continue
        counted: list[tuple[Between | Among, int]] = [(Among(feature, (k,)), n) for k, n in outside.unseen.items()]
        if feature.kind != "categorical":
            counted += [(Between(feature, high=outside.low), outside.below)]
            counted += [(Between(feature, low=outside.high), outside.above)]
        for condition, count in counted:
            if unsupported(0, len(dataset.validation), count, dataset.rows, tries):
                sampled = (rule := Rule((condition,))).mask(dataset.sample.features)
                if not ruled[sampled].any():
                    yield rule


def _beyond_validation(found: _AcceptedRules, shift_model: ShiftModel) -> tuple[float, Bools]:
    """The logit that only stray validation rows pass, and the rows not yet in a rule that pass it."""
    logit = shift_model.propensity.logit
    own = np.sort(logit[found.known & ~shift_model.side])
    if len(own) <= (passed := strays(len(shift_model.validation))):
        return np.inf, np.zeros(len(logit), dtype=bool)
    cutoff = float(own[-1 - passed]) + 1e-9
    return cutoff, found.known & (logit > cutoff)


def _add_joint_rule(found: _AcceptedRules, shift_model: ShiftModel, seed: int) -> bool:
    """Find a hole on half of the rows, confirm it on the other half, then fit its bounds on all."""
    side, logit = shift_model.side, shift_model.propensity.logit
    # Fold models disagree at a hole's rim, so aim at the likeliest production rows rather than at a clean cut.
    passed = max(TARGET_SHARE, TARGET_ROWS / (~side).sum())
    target = found.known & side & (logit > np.quantile(logit[~side], 1 - passed))
    features = shift_model.propensity.used[:SEARCH_FEATURES].tolist()
    if target.sum() < max(2 * FEWEST_ROWS, UNKNOWN_RATIO * side.sum() / (~side).sum()) or not features:
        return False
    open_rows, picking = found.known | ~side, shift_model.keys >> np.uint64(32) & np.uint64(1) == 0

    def drawn(among: Bools) -> Ints:
        by_side = [np.flatnonzero(among & open_rows & (side == which)) for which in (False, True)]
        return np.concatenate([by_side[0], by_side[1][pick(len(by_side[1]), SEARCH_ROWS, seed)]])

    def tightened(box: boxes.Box, rows: Ints) -> boxes.Box:
        hit = side[rows].astype(float)
        cost = UNKNOWN_RATIO * hit.sum() / max(1, (1 - hit).sum()) / found.known[side].mean()
        return boxes.search(shift_model.codes[rows], hit, 1 - hit, lambda a, b: a - cost * b, features, box)

    rows = drawn(picking)
    box = tightened(_rough_box(shift_model.codes[rows], target[rows].astype(float), features), rows)
    inside = boxes.contains(box, shift_model.codes) & open_rows
    few, many = (int(held_out.sum()) for held_out in shift_model.split(inside & ~picking))
    # Any strong shift has boxes that validation misses by luck; the held-out ratio tells a hole from those.
    outweighed = many / side.sum() >= UNKNOWN_RATIO * (few - RIM_ROWS) / (~side).sum()
    if not outweighed or not _beyond_chance(shift_model, inside, ~picking, MOST_RULES):
        return False
    rule = rule_of(tightened(box, drawn(open_rows)), shift_model.encoder, shift_model.production.features)
    if not _confirmed(shift_model, found.mask(rule) & open_rows):
        return False
    rule = _widened(rule, *found.frames)
    found.accept(rule, found.mask(rule))
    return True


def _rough_box(codes: Codes, hit: Floats, features: Sequence[int]) -> boxes.Box:
    """The search also starts from half of the leading feature, since on a chequerboard no first cut gains."""

    def merit(hits: Floats, misses: Floats) -> Floats:
        return np.asarray(hits**SIZE_EXPONENT / (hits + misses + 1))

    size = codes.sizes[features[0]]
    upper = np.arange(size) >= size // 2
    halves = [[boxes.Condition(features[0], half)] for half in (upper, ~upper & (np.arange(size) > 0)) if half.any()]
    tried = side_by_side(lambda start: boxes.search(codes, hit, 1 - hit, merit, features, start), [[], *halves])
    return max(tried, key=lambda box: boxes.worth(box, codes, hit, 1 - hit, merit))


def _widened(rule: Rule, validation: Columns, production: Columns) -> Rule:
    """The search cuts at bin edges. Move each bound out to the nearest validation row."""
    conditions = list(rule.conditions)
    for at, condition in enumerate(conditions):
        if isinstance(condition, Between):
            rest, name = Rule((*conditions[:at], *conditions[at + 1 :])), condition.feature.name
            if len(near := sorted_numbers(validation[name].filter(rest.mask(validation)))):
                below = near[near <= condition.low].max(initial=-np.inf, keepdims=True)
                above = near[near >= condition.high].min(initial=np.inf, keepdims=True)
                (low,), (high,) = clear_between(near, below, above)
                inside = production[name].filter(rest.mask(production))
                conditions[at] = between(condition.feature, low, high, inside)
    # A range with neither bound says nothing.
    return Rule(tuple(c for c in conditions if c != Between(c.feature)) or rule.conditions)


def _confirmed(shift_model: ShiftModel, inside: Bools) -> bool:
    few, many = (int(np.count_nonzero(side)) for side in shift_model.split(inside))
    enough = unsupported(few, len(shift_model.validation), many, len(shift_model.production), 1)
    return bool(enough) and (not shift_model.dependent or _beyond_chance(shift_model, inside))


def _beyond_chance(shift_model: ShiftModel, inside: Bools, among: Bools | bool = True, tries: int = 1) -> bool:
    """Dependent rows count as whole units, so that a few busy groups do not make a region."""
    sets = [rows for side in (~shift_model.side & among, shift_model.side & among) for rows in (inside & side, side)]
    few, rows, many, other_rows = (
        distinct_count(shift_model.keys[members]) if shift_model.dependent else int(members.sum()) for members in sets
    )
    return bool(rows and other_rows and beyond_chance(few, rows, many, other_rows, tries))
