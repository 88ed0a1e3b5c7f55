"""Each run in a process of its own, so that a hang, a crash or a lack of memory ends in an alert and stops no other."""

import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from shiftwatch.errors import SettingsError, ShiftwatchError
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.runner import Plan, Report, record_failure, run_job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.killed import mark_end
from shiftwatch.runtime.logs import explain, log_as_json, log_as_text
from shiftwatch.runtime.startup import tune_process

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StoppedError(ShiftwatchError):
    """The run was stopped on purpose. Running it again loses nothing."""


def supervise(job: Job, plan: Plan, stop: threading.Event, *, json_logs: bool = False) -> Report:
    context = multiprocessing.get_context("fork") if _can_fork() else multiprocessing.get_context("spawn")
    deadline = time.monotonic() + job.time_limit_seconds
    try:
        scratch = tempfile.TemporaryDirectory(prefix="shiftwatch-run-", ignore_cleanup_errors=True)
    except OSError as error:  # where a full disk shows first
        fix = "Free some space, or set TMPDIR to a folder that can be written."
        return _raise_alert(job, plan, f"Cannot make a temporary folder: {error.strerror}. {fix}")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(job, plan, sender, scratch.name, json_logs), daemon=True)
    with scratch, receiver:  # a killed run cannot delete the rows that it spooled, so we do
        process.start()
        sender.close()
        try:
            answer = _wait(process, receiver, deadline, stop)
        finally:
            late = process.is_alive()
            process.kill()  # safe at any moment: every write is a rename
            process.join()
            mark_end(store_of(job))  # we have outlived it, and say ourselves how it ended
    if isinstance(answer, Report):
        if process.exitcode and not stop.is_set():
            log.warning("The audit of %s is complete, but Evidently's report was cut short.", job.name)
        return answer
    if isinstance(answer, SettingsError):
        raise answer
    if stop.is_set() or -(process.exitcode or 0) in STOP_SIGNALS:
        raise StoppedError("The run was stopped. Nothing is lost: run it again.")
    return _raise_alert(job, plan, str(answer) if answer else _cause(job, process.exitcode, late))


def _can_fork() -> bool:
    """A fork saves starting Python again, but is safe only with one thread. Libraries start theirs unseen by Python."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").glob("*"))) == 1


def _wait(process: BaseProcess, receiver: Connection, deadline: float, stop: threading.Event) -> object:
    """What the run sent, once its process has ended or its time is up."""
    answer, listening = None, True
    while (listening or process.is_alive()) and time.monotonic() < deadline and not stop.is_set():
        if not listening:
            process.join(POLL_SECONDS)
        elif receiver.poll(POLL_SECONDS):
            listening = False
            try:
                answer = receiver.recv()
            except (EOFError, OSError):
                answer = None
    return answer


def _cause(job: Job, status: int | None, late: bool) -> str:
    if late:
        limit = f"{job.time_limit_minutes:g} minutes"
        return f"The run was stopped after {limit}. Look for a slow query, or raise time_limit_minutes."
    return f"The run's process died with status {status}. Status -9 is most often a lack of memory: give it more."


def _raise_alert(job: Job, plan: Plan, message: str) -> Report:
    try:
        return record_failure(job, plan, message)
    except ShiftwatchError:  # a full disk, say: the first cause is the one to report
        raise ShiftwatchError(message) from None


def _work(job: Job, plan: Plan, sender: Connection, scratch: str, json_logs: bool) -> None:
    for number in STOP_SIGNALS:  # these reach the whole process group, and the parent decides
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()
    (log_as_json if json_logs else log_as_text)(job.secrets)
    tempfile.tempdir = scratch
    try:
        tune_process()
        run_job(job, plan, sender.send)
    except Exception as error:  # noqa: BLE001 (the parent raises the alert)
        kind = SettingsError if isinstance(error, SettingsError) else ShiftwatchError
        sender.send(kind(explain(error, job.secrets)))


def _end_with_parent(scratch: str) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)
