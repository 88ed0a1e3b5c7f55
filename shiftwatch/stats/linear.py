"""Small penalised linear models, by Newton's method.

scikit-learn has no offset and no penalty for each coefficient, and costs a second to import.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from shiftwatch.arrays import Floats
from shiftwatch.stats.design import Dense, Design

# The loss at some coefficients, and a function for its gradient and Hessian there.
Objective = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]


def fit_logistic(
    x: Floats | Design,
    y: Floats,
    weights: Floats | None = None,
    offset: Floats | None = None,
    ridge: float | Floats = 1e-6,
) -> Floats:
    """Coefficients, the intercept last. `y` may be a share. The penalty is ridge * coefficient^2 / 2."""
    design = Dense(x) if isinstance(x, np.ndarray) else x
    counts = np.ones(len(y)) if weights is None else weights

    def objective(beta: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        logit = design.times(beta[:-1]) + beta[-1] + (0.0 if offset is None else offset)

        def slopes() -> tuple[Floats, Floats]:
            p = expit(logit)
            residuals, curvatures = counts * (p - y), np.abs(counts) * p * (1 - p)
            edge = np.append(design.sums(curvatures), curvatures.sum())
            hessian = np.vstack([np.column_stack([design.gram(curvatures), edge[:-1]]), edge])
            return np.append(design.sums(residuals), residuals.sum()), hessian

        return float(counts @ log_loss(logit, y)), slopes

    return _minimise(objective, np.append(np.broadcast_to(ridge, design.width), 1e-9), 1e-3 * np.abs(counts).mean())


def fit_least_squares(x: Floats, y: Floats, ridge: float | Floats) -> Floats:
    """Coefficients, the intercept last."""
    design = np.column_stack([x, np.ones(len(y))])
    penalty = np.diag(np.append(np.broadcast_to(ridge, x.shape[1]), 1e-9))
    return np.linalg.solve(design.T @ design + penalty, design.T @ y)


def fit_tilt(x: Floats | Design, offset: Floats, target: Floats, ridge: Floats) -> Floats:
    """Entropy balancing: the b for which weights exp(offset + x b) give x the mean `target - ridge * b`."""
    design = Dense(x) if isinstance(x, np.ndarray) else x

    def objective(beta: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        log_weights = design.times(beta) - target @ beta + offset
        top = log_weights.max()
        weights = np.exp(log_weights - top)
        total = weights.sum()

        def slopes() -> tuple[Floats, Floats]:
            mean = design.sums(weights / total)
            return mean - target, design.gram(weights / total) - np.outer(mean, mean)

        return float(top + np.log(total)), slopes

    return _minimise(objective, ridge, 1e-7)


def apply_linear(x: Floats, coefficients: Floats) -> Floats:
    return np.asarray(x @ coefficients[:-1] + coefficients[-1])


def log_loss(logit: Floats, y: Floats) -> Floats:
    return np.asarray(np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit))) - y * logit)


def _minimise(objective: Objective, ridge: Floats, tolerance: float) -> Floats:
    beta = np.zeros(len(ridge))
    loss, slopes = objective(beta)
    for _ in range(50):  # a bound on time: the tolerance ends a fit that converges
        gradient, hessian = slopes()
        gradient = gradient + ridge * beta
        step = np.linalg.solve(hessian + np.diag(ridge + 1e-10 * hessian.diagonal() + 1e-12), gradient)
        if gradient @ step < tolerance:
            return np.asarray(beta - step)
        for size in 0.5 ** np.arange(30):
            trial = beta - size * step
            trial_loss, slopes = objective(trial)
            trial_loss += float(ridge @ trial**2) / 2
            if trial_loss < loss:
                break
        else:
            break
        beta, loss = trial, trial_loss
    return beta
