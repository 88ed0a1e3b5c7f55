"""How the command's time and memory grow with the batch, and what a busy neighbour costs.

Usage: python -m benchmarks.scale [--huge]      (--huge adds 100,000,000 rows, and needs 10 GB of disk)
"""

import subprocess
import sys

from benchmarks.timing import Cost, audit_command, cost
from benchmarks.workload import Workload

MILLION = Workload(100_000, 1_000_000, 50)


def main() -> None:
    def timed(workload: Workload, repeats: int) -> Cost:
        return cost(audit_command(workload.files(), workload.settings), repeats)

    def line(name: object, taken: Cost) -> None:
        print(f"| {name} | {taken} | {taken.seconds / base.seconds:.1f}x |", flush=True)

    base = timed(MILLION, 3)
    print("| Rows x features | Cost | Time, against the first |\n|---|---|---|")
    line(MILLION, base)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            line("The same, beside a busy process", timed(MILLION, 3))
        finally:
            neighbour.kill()
    larger = [Workload(100_000, 10_000_000, 50)] + [Workload(100_000, 100_000_000, 20)] * ("--huge" in sys.argv)
    for workload in larger:
        line(workload, timed(workload, 1))


if __name__ == "__main__":
    main()
