"""Each feature, and each direction of size, timed through Python, the command, a job and the web server.

Usage: python -m benchmarks.features [--tenfold] [WORD ...]

Words pick the rows whose name holds one. --tenfold adds the command on a batch ten times as large.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import httpx
import pandas as pd
import tenacity

import shiftwatch
from benchmarks.timing import SHIFTWATCH, audit_command, cost
from benchmarks.workload import Workload

USUAL = Workload(20_000, 100_000, 50)
CASES = {
    "10,000 / 10,000 x 20": (Workload(10_000, 10_000, 20), {}),
    f"Usual: {USUAL}": (USUAL, {}),
    "10 classes": (replace(USUAL, classes=10), {}),
    "100 classes": (replace(USUAL, classes=100), {}),
    "Regression": (replace(USUAL, classes=0), {}),
    "100,000 levels": (replace(USUAL, levels=100_000), {}),
    "768-wide embedding": (replace(USUAL, embedding=768), {"embeddings": ["vector"]}),
    "100 segments": (replace(USUAL, levels=100), {"segments": ["f9"]}),
    "All metrics": (USUAL, {"metrics": ["all"]}),
    "Costs and threshold": (USUAL, {"costs": {"fp": 1, "fn": 5}}),
    "A challenger": (USUAL, {"challengers": ["f0"]}),
    "Groups": (replace(USUAL, levels=100_000), {"group": "f9"}),
    "pandas frames, from Python": (USUAL, {}),
    "CSV": (replace(USUAL, form="csv"), {}),
    "Features in a JSON payload": (replace(USUAL, form="json"), {}),
    "Row weights": (replace(USUAL, form="weights"), {}),
    "10 model versions": (replace(USUAL, form="versions"), {}),
    "A time column, 60 periods": (replace(USUAL, form="dated"), {}),
    "2% picked for labelling": (replace(USUAL, form="picked"), {}),
    "Remedies, on request": (USUAL, {"remedy": True}),
    "Logistic learner": (USUAL, {"learner": "logistic"}),
    "Forest learner": (USUAL, {"learner": "forest"}),
}


def python_seconds(sides: Sequence[object], settings: dict, folder: Path) -> float:
    start = time.perf_counter()
    shiftwatch.audit(*sides, **settings).save_html(folder / "report.html")
    return time.perf_counter() - start


def write_job(files: tuple[Path, Path], settings: dict, folder: Path) -> Path:
    def toml(table: dict) -> str:
        return "".join(f"{key} = {json.dumps(value).replace(':', ' =')}\n" for key, value in table.items())

    source = {"validation": str(files[0]), "production": str(files[1])}
    (folder / "job.toml").write_text(f"evidently = false\n[source]\n{toml(source)}[audit]\n{toml(settings)}")
    return folder / "job.toml"


def web_seconds(job: Path) -> float:
    """The job's batches from the API, then its report."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [SHIFTWATCH, "serve", job, "--port", str(port)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server, client:
        try:
            tenacity.Retrying(stop=tenacity.stop_after_delay(20), wait=tenacity.wait_fixed(0.1))(client.get, "/healthz")
            start = time.perf_counter()
            (batch,) = client.get("/api/jobs/job/batches").raise_for_status().json()
            client.get(f"/job/{batch['report']}").raise_for_status()
            return time.perf_counter() - start
        finally:
            server.terminate()


def main() -> None:
    words, tenfold = [word for word in sys.argv[1:] if word != "--tenfold"], "--tenfold" in sys.argv
    print("| Case | Python, loaded | Command | Job | Web | Command, ten times the batch |\n|---|---|---|---|---|---|")
    cases = {name: case for name, case in CASES.items() if not words or any(word in name for word in words)}
    for at, (name, (workload, extra)) in enumerate(cases.items()):
        files, settings = workload.files(), workload.settings | extra
        with tempfile.TemporaryDirectory() as scratch:
            folder, frames = Path(scratch), name.startswith("pandas")
            sides = list(map(pd.read_parquet, files)) if frames else files
            cells = [f"{[python_seconds(sides, settings, folder) for _ in range(1 if at else 2)][-1]:.1f} s"]
            if not frames:
                command, job = cost(audit_command(files, settings)), write_job(files, settings, folder)
                run = cost([SHIFTWATCH, "run", job]).seconds
                cells += [str(command), f"{run:.1f} s", f"{1000 * web_seconds(job):.0f} ms"]
            if tenfold and not frames:
                larger = replace(workload, production=10 * workload.production)
                cells.append(str(cost(audit_command(larger.files(), settings))))
        print(f"| {name} | {' | '.join([*cells, *[''] * 4][:5])} |", flush=True)


if __name__ == "__main__":
    main()
