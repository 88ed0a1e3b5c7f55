"""Design matrices for linear models, as the three products that Newton's method needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from shiftwatch.arrays import Floats, Ints


@dataclass(frozen=True)
class Dense:
    x: Floats

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    def times(self, coefficients: Floats) -> Floats:
        return np.asarray(self.x @ coefficients)

    def sums(self, weights: Floats) -> Floats:
        return np.asarray(weights @ self.x)

    def gram(self, weights: Floats) -> Floats:
        """x' diag(weights) x, for weights that are not negative."""
        scaled = self.x * np.sqrt(weights)[:, None]
        return np.asarray(scaled.T @ scaled)


@dataclass(frozen=True)
class Coded:
    """Each column is a function of one feature's code. The work grows with the features, and not with the columns."""

    codes: Sequence[Ints]  # for each feature, each row's
    tables: Sequence[Floats]  # for each feature, (codes, its columns)
    places: Sequence[Ints]  # for each feature, where those columns stand

    @property
    def width(self) -> int:
        return sum(map(len, self.places))

    def times(self, coefficients: Floats) -> Floats:
        parts = zip(self.codes, self.tables, self.places, strict=True)
        return np.asarray(sum((table @ coefficients[place]).take(codes) for codes, table, place in parts))

    def sums(self, weights: Floats) -> Floats:
        sums = np.empty(self.width)
        for codes, table, place in zip(self.codes, self.tables, self.places, strict=True):
            sums[place] = np.bincount(codes, weights, len(table)) @ table
        return sums

    def gram(self, weights: Floats) -> Floats:
        parts = list(zip(self.codes, self.tables, self.places, strict=True))
        gram = np.empty((self.width, self.width))
        for codes, table, place in parts:
            gram[np.ix_(place, place)] = table.T * np.bincount(codes, weights, len(table)) @ table
        for (codes, table, place), (other_codes, other, other_place) in combinations(parts, 2):
            joint = np.bincount(codes * len(other) + other_codes, weights, len(table) * len(other))
            block = table.T @ joint.reshape(len(table), -1) @ other
            gram[np.ix_(place, other_place)], gram[np.ix_(other_place, place)] = block, block.T
        return gram


Design = Dense | Coded
