"""A small warehouse, a job on it, and a webhook that listens: for the tests and the benchmarks of the service."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import numpy as np
import polars as pl
from click.testing import CliRunner

from shiftwatch.cli.main import main
from shiftwatch.nightly.job import load_job

BY_TIME = "SELECT * EXCLUDE (scored_at) FROM predictions WHERE scored_at >= $start AND scored_at < $end"
FOREVER = "SELECT max(hash(i)) FROM range(1000000000000000) AS t(i)"
COMMAND = [sys.executable, "-m", "shiftwatch"]


def day(number):
    return (date(2026, 3, 1) + timedelta(days=number - 1)).isoformat()


def rows(count, seed, shift=0.0, broken=False):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=count), random.normal(shift, size=count)
    score = 1 / (1 + np.exp(-3 * x))
    label = (random.random(count) < (1 - score if broken else score)).astype(int)
    return pl.DataFrame({"id": seed * 10**7 + np.arange(count), "x": x, "z": z, "score": score, "label": label})


class Shop:
    def __init__(self, folder, validation_rows=800):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.database, self.path = folder, folder / "warehouse.duckdb", folder / "job.toml"
        self.output = folder / "audits" / "shop"
        self.append("validation", rows(validation_rows, 0))

    def sql(self, statement):
        with duckdb.connect(self.database) as connection:
            connection.execute(statement)

    def append(self, table, frame):
        with duckdb.connect(self.database) as connection:
            connection.register("frame", frame)
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table} AS FROM frame LIMIT 0")
            connection.execute(f"INSERT INTO {table} FROM frame")

    def night(self, number, count=400, late=False, **how):
        """Adds a night's predictions. With `late`, their labels are returned instead of stored."""
        frame = rows(count, number, **how).with_columns(scored_at=datetime.fromisoformat(f"{day(number)}T12:00"))
        self.append("predictions", frame.drop("label") if late else frame)
        return frame.select("id", "label")

    def job(self, top="", source="", audit="", tail="", production=BY_TIME, name="shop", path=None, evidently=False):
        path = path or self.path
        path.write_text(
            f"name = {json.dumps(name)}\nevidently = {json.dumps(evidently)}\nlate_label_batches = 3\n{top}\n"
            f'[source]\ndatabase = "warehouse.duckdb"\nvalidation = "validation"\n'
            f"production = {json.dumps(production)}\n{source}\n"
            f'[audit]\nid = "id"\nlabel = "label"\nscore = "score"\n{audit}\n{tail}\n'
        )
        return load_job(path)

    def stored(self):
        """Each stored audit, as BATCH/REVISION."""
        return sorted("/".join(path.parts[-3:-1]) for path in self.output.glob("audits/*/*/audit.json"))


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.status == 200 and body.endswith(b"}"):
            self.server.posts.append(json.loads(body))
        self.answer(self.server.status)

    def do_GET(self):
        self.server.beats += 1
        self.answer(200)

    def answer(self, status):
        self.send_response(status)
        self.send_header("Retry-After", "3600")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.posts, server.beats, server.status = [], 0, 200
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        server.notify = f'[[notify]]\ntype = "webhook"\nurl = "{server.url}"'
        server.handle_error = lambda *_: None  # a killed run hangs up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def cli(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | options)


def wait_until(condition, patience=180):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
