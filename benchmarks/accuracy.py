"""The error of each label-free estimate on real data, beside NannyML's.

Usage: python -m benchmarks.accuracy CASES_FOLDER
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import shiftwatch
from benchmarks.cases import Case, read_cases

ESTIMATES = ("validation", "ipw", "expected")
COLUMNS = (*ESTIMATES, "NannyML", "covered", "degraded", "unknown")
MOST_UNKNOWN = 0.05  # beyond this, the estimate and the batch's actual metric are of different rows


def score(case: Case) -> list[float]:
    seen = defaultdict(list)
    for name, batch in case.batches.items():
        audit = shiftwatch.audit(case.validation, batch, **case.settings).audit
        seen["degraded"].append(audit.verdict.code == "model_degraded")
        seen["unknown"].append(audit.overlap.unknown_share > MOST_UNKNOWN)
        if not seen["unknown"][-1]:
            for basis in ESTIMATES:
                seen[basis] += case.errors(name, {k: getattr(m, basis).value for k, m in audit.metrics.items()})
            seen["NannyML"] += case.errors(name, case.nannyml(name))
            seen["covered"] += [audit.metrics[k].gap.low <= 0 <= audit.metrics[k].gap.high for k in case.nannyml(name)]
    return [np.mean(seen[column]) if seen[column] else np.nan for column in COLUMNS]


def line(name: str, figures: list[float]) -> str:
    return f"| {name} | {' | '.join('-' if np.isnan(figure) else f'{figure:.2f}' for figure in figures)} |"


def main() -> None:
    print(f"| Case | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    resampled = []
    for case in read_cases(Path(sys.argv[1])):
        figures = score(case)
        resampled += [figures] * (case.kind == "resampled")
        print(line(case.name, figures), flush=True)
    print(line("mean of the resampled cases", np.mean(resampled, axis=0)))


if __name__ == "__main__":
    main()
