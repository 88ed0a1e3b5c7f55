"""Wall time and peak memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SHIFTWATCH = Path(sys.executable).with_name("shiftwatch")
QUIET = {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1", "NML_DISABLE_USER_ANALYTICS": "1"}
# A child's peak memory starts from its parent's, so a small process in between starts it and reads the figure.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss, usage.ru_utime + usage.ru_stime, flush=True)
os._exit(0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def cost(command: Sequence[object], repeats: int = 1) -> Cost:
    """The run with the median time. Each starts in an empty folder."""
    return sorted(_once([str(word) for word in command]) for _ in range(repeats))[repeats // 2]


def _once(command: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        launcher = [sys.executable, "-IS", "-c", LAUNCHER]
        done = subprocess.run([*launcher, *command], cwd=folder, env=os.environ | QUIET, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    status, kilobytes, cpu_seconds = map(float, done.stdout.split())
    if status not in (0, 3):
        raise SystemExit(f"{' '.join(command)} failed with status {status:g}:\n{done.stderr[-2000:]}")
    return Cost(seconds, kilobytes / 1024, cpu_seconds)


def audit_command(files: Sequence[Path], settings: dict) -> list[object]:
    def word(value: object) -> str:
        if isinstance(value, dict):
            return ",".join(f"{key}={number}" for key, number in value.items())
        return ",".join(value) if isinstance(value, list) else str(value)

    flags = [
        f"--{name.replace('_', '-')}" + f"={word(value)}" * (value is not True) for name, value in settings.items()
    ]
    return [SHIFTWATCH, "audit", *files, *flags, "--out", "out"]
