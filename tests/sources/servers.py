"""A PostgreSQL server and an S3 server on loopback: for the tests and the benchmark of sources."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote, unquote

from tests.nightly.shop import free_port

PASSWORD = "hunter2/x@y z"
SECRET_KEY = "fake/Secret+Key0"
INITDB = shutil.which("initdb") or max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


class Postgres:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}/postgres"
        self.url = f"postgresql://ann:{quote(PASSWORD, safe='')}@{self.address}"

    def connect(self):
        from adbc_driver_postgresql import dbapi

        return dbapi.connect(self.url, autocommit=True)

    def sql(self, statement):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.executescript(statement)

    def append(self, table, frame):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(table, frame.to_arrow(), mode="create_append")


@contextmanager
def postgres_server():
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            command = [Path(INITDB).resolve().with_name(program), "-D", "data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "-U", "ann", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def aws_environment(endpoint):
    """With all of these, no client looks for a cloud's metadata address or for the real S3."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    ours = {
        "AWS_ACCESS_KEY_ID": "FAKEKEYID",
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    return patch.dict(os.environ, others | ours, clear=True)


class S3:
    """Has one bucket, `lake`."""

    def __init__(self):
        from moto.server import create_backend_app

        self.app = create_backend_app("s3")
        self.opened = []  # the path of each object that was asked for
        self.cut_short = False
        self.allowed = ""  # what every request must name, as under a role that has one prefix

    def __call__(self, request, respond):
        path = unquote(request["PATH_INFO"])
        if self.allowed not in path + unquote(request["QUERY_STRING"]):
            respond("403 Forbidden", [])
            yield b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
            return
        is_read = request["REQUEST_METHOD"] == "GET" and "/" in path.strip("/")
        self.opened += [path] * is_read
        body = b"".join(self.app(request, respond))
        yield body[: len(body) // 2] if is_read and self.cut_short else body

    def upload(self, folder, prefix):
        for file in folder.rglob("*"):
            if file.is_file():
                self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())
        return f"s3://lake/{prefix}"

    def put(self, key, content):
        self.client.put_object(Bucket="lake", Key=key, Body=content)


@contextmanager
def s3_server():
    import boto3
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Quiet(WSGIRequestHandler):
        def log(self, *_):
            pass

    s3 = S3()
    server = make_server("127.0.0.1", 0, s3, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with aws_environment(f"http://127.0.0.1:{server.port}"):
        s3.client = boto3.Session().client("s3")
        s3.client.create_bucket(Bucket="lake")
        try:
            yield s3
        finally:
            s3.client.close()
            server.shutdown()
