"""Faults that a job's own store cannot record: its file does not load, or its folder cannot be written."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from shiftwatch.errors import SettingsError
from shiftwatch.files import folder_name, replace_file
from shiftwatch.nightly.job import JobFile
from shiftwatch.nightly.store.folders import Versioned, read_record
from shiftwatch.results.history import JobStatus
from shiftwatch.runtime.environment import Environment


class Fault(Versioned, frozen=True, kw_only=True):
    file: str
    cause: str


def _path(output: Path, file: str | Path) -> Path:
    return output / ".state" / "faults" / f"{folder_name(str(file))}.json"


def note_fault(output: Path, fault: Fault) -> None:
    replace_file(_path(output, fault.file), msgspec.json.encode(fault))


def clear_fault(output: Path, file: Path) -> None:
    with suppress(OSError):
        _path(output, file).unlink()


def faults_in(output: Path) -> list[Fault]:
    found = (read_record(path, Fault) for path in sorted(output.glob(".state/faults/*.json")))
    return [fault for fault in found if fault and Path(fault.file).exists()]


def with_faults(statuses: Sequence[JobStatus], faults: Iterable[Fault]) -> list[JobStatus]:
    """A file that has never loaded is listed under its own name."""
    causes = {fault.file: fault.cause for fault in faults}
    known = [replace(status, failure=causes.get(status.file, status.failure)) for status in statuses]
    new = sorted(causes.keys() - {status.file for status in statuses})
    return known + [JobStatus(Path(f).name, "", None, "UTC", None, None, None, causes[f], (), 0, file=f) for f in new]


def likely_output(file: Path) -> Path:
    """The output folder of a job file that does not load, and may not even be TOML."""
    output = next(field.default for field in msgspec.structs.fields(JobFile) if field.name == "output")
    with suppress(OSError, SettingsError):
        if line := re.search(r"""^\s*output\s*=\s*["'](.+?)["']""", file.read_text("utf-8-sig", "replace"), re.M):
            output = Environment().expand(line[1], "output", required=True)
    return file.parent / Path(output).expanduser()
