import json

import pytest

from shiftwatch.nightly.job import load_job
from tests.nightly.fixtures import logging_as_it_was  # noqa: F401
from tests.sources.servers import INITDB, postgres_server, s3_server


@pytest.fixture(scope="module")
def postgres():
    if INITDB is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def job(tmp_path):
    """Writes and loads a job with these keys in [source]."""

    def write(top="", **source):
        keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in source.items())
        audit = 'id = "id"\nlabel = "label"\nscore = "score"'
        text = f"evidently = false\nlate_label_batches = 3\n{top}\n[source]\n{keys}\n[audit]\n{audit}\n"
        (tmp_path / "job.toml").write_text(text)
        return load_job(tmp_path / "job.toml")

    return write
