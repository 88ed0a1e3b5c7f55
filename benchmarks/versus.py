"""A whole default audit with its report, beside Evidently and NannyML, each a process in its own environment.

Usage: python -m benchmarks.versus [FOLDER ...]

A folder holds validation.parquet and production.parquet, with label, score and prediction columns. Without one,
four shapes are generated.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import audit_command, cost
from benchmarks.workload import WORK, Workload

PEERS = {"evidently": "evidently_psi.py", "nannyml": "nannyml_suite.py"}
SCRIPTS = Path(__file__).parent / "peers"
WORKLOADS = (
    Workload(10_000, 10_000, 20),
    Workload(100_000, 1_000_000, 50),
    Workload(1_000_000, 100_000, 50),
    Workload(20_000, 100_000, 500),
)
SMALL_BYTES = 20e6  # NannyML is timed on small inputs alone: on large ones it is the slower peer


def environment(peer: str) -> Path:
    uv, python = Path(sys.executable).with_name("uv"), WORK / peer / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, WORK / peer], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    subprocess.run([*install, "-r", SCRIPTS / f"{peer}.txt"], check=True)
    return python


def main() -> None:
    folders = [Path(name).resolve() for name in sys.argv[1:]]
    inputs = {f.name: (f / "validation.parquet", f / "production.parquet") for f in folders}
    inputs = inputs or {str(workload): workload.files() for workload in WORKLOADS}
    pythons = {peer: environment(peer) for peer in PEERS}
    print("| Rows x features | shiftwatch | Evidently | NannyML |\n|---|---|---|---|")
    for name, files in inputs.items():
        small = sum(file.stat().st_size for file in files) < SMALL_BYTES
        commands = [[pythons[peer], SCRIPTS / script, *files] for peer, script in PEERS.items()][: 2 if small else 1]
        audit = audit_command(files, WORKLOADS[0].settings)
        # In turn, so that all meet the same machine.
        rounds = [[cost(audit, repeats=1 if small else 5), *map(cost, commands)] for _ in range(7 if small else 1)]
        ours, *peers = (sorted(costs)[len(costs) // 2] for costs in zip(*rounds, strict=True))
        cells = [f"{c} ({c.seconds / ours.seconds:.1f}x, {c.megabytes / ours.megabytes:.1f}x)" for c in peers]
        print(f"| {name} | {ours} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
