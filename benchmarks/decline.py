"""How often a steady model raises `gap`, and how soon a drop does: python -m benchmarks.decline"""

import numpy as np

from tests.decision.nights import firing, live

RUNS, QUIET_NIGHTS, ROW_ERROR = 30, 150, 0.01


def nights_to_a_false_alarm(spread: float) -> str:
    starts = 0
    for seed in range(RUNS):
        nights = firing(live([0] * QUIET_NIGHTS, spread=spread, error=ROW_ERROR, seed=seed)[0])
        starts += sum(night - 1 not in nights for night in nights)
    return f"{RUNS * QUIET_NIGHTS / starts:,.0f}" if starts else f"none in {RUNS * QUIET_NIGHTS:,}"


def nights_to_catch(drop: float, spread: float) -> str:
    runs = (firing(live([drop] * 40, spread=spread, error=ROW_ERROR, seed=seed)[0]) for seed in range(RUNS))
    median = np.median([nights[0] + 1 if nights else np.inf for nights in runs])
    return f"{median:.0f}" if np.isfinite(median) else "over 40"


if __name__ == "__main__":
    drops = (0.025, 0.04, 0.08)
    print(f"| Spread between nights | Nights to a false alarm | {' | '.join(f'{100 * d:g} points' for d in drops)} |")
    print("|---" * (2 + len(drops)) + "|")
    for spread in (0.0, 0.015, 0.03):
        cells = [nights_to_a_false_alarm(spread), *(nights_to_catch(drop, spread) for drop in drops)]
        print(f"| {100 * spread:g} points | {' | '.join(cells)} |")
