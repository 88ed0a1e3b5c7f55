import pytest

from shiftwatch.errors import SettingsError
from shiftwatch.nightly.job import job_files, load_job
from shiftwatch.resources import resource

JOB = """\
name = "café"
schedule = "30 2 * * *"
[source]
validation = "validation.parquet"
production = '''
SELECT * FROM predictions
WHERE scored_at >= $start'''
[audit]
label = "label"
"""
NOTIFY = '[[notify]]\ntype = "webhook"\nurl = "${ALERT_URL}"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "job.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_job(tmp_path / "job.toml", **options)

    return load


def test_paths_are_relative_to_the_job_file(load, tmp_path):
    assert load('output = "kept"\n' + JOB).output == tmp_path / "kept"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_the_same_job(load, encoding):
    assert load(JOB.replace("\n", "\r\n").encode(encoding)) == load(JOB)


@pytest.mark.parametrize("path", [r'"C:\Users\v.csv"', r'"data\new.csv"', r'"data\val.csv"', r"'data\val.csv'"])
def test_a_backslash_path_is_answered_with_its_fix(load, path):
    with pytest.raises(SettingsError, match=r"backslash.*forward slashes"):
        load(JOB.replace('"validation.parquet"', path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('shedule = "x"\n' + JOB, "Did you mean 'schedule'"),
        (JOB.replace("30 2", "0 30 2"), "five fields"),
        (JOB + 'scor = "s"', "Did you mean 'score'"),
        (JOB + "[alerts]\nshift_auc = { warnin = 0.7 }", "Did you mean 'warning'"),
        ('timezone = "Europe/Pari"\n' + JOB, "Did you mean 'Europe/Paris'"),
        ('timezone = "../x"\n' + JOB, "Unknown timezone"),
        (JOB.replace("30 2 * * *", "30 25 * * *"), "bad hour"),
        (JOB.replace("[audit]", 'labels = "outcomes"\n[audit]'), "audit.id"),
        ('heartbeat_url = "nowhere"\n' + JOB, "not a web address"),
        (JOB + "label =", "not valid TOML"),
        (JOB + NOTIFY, "ALERT_URL, used in notify, is not set"),
        ("", "source"),
    ],
)
def test_a_mistake_gets_one_line(load, text, message):
    with pytest.raises(SettingsError, match=message) as caught:
        load(text)
    assert "\n" not in str(caught.value)
    assert "job.toml" in str(caught.value)


def test_a_variable_is_a_value_and_never_more_toml(load, monkeypatch):
    monkeypatch.setenv("COLUMN", 'a"\nseed = 7')
    job = load(JOB + 'score = "${COLUMN}"\nid = "${UNSET:-key}"\ngroup = "$${COLUMN}"')
    assert (job.audit.score, job.audit.seed, job.audit.id, job.audit.group) == ('a"\nseed = 7', 0, "key", "${COLUMN}")


def test_secrets_are_hidden(load, monkeypatch):
    monkeypatch.setenv("ALERT_URL", "http://localhost/s3cret")
    job = load(JOB + NOTIFY)
    assert job.notify[0].url == "http://localhost/s3cret"
    assert "s3cret" not in repr(job) + job.hide("http://localhost/s3cret refused")


def test_history_needs_no_secret(load):
    assert load(JOB + NOTIFY, read_only=True).name == "café"


def test_a_folder_stands_for_its_jobs_once_each(load, tmp_path):
    load(JOB)
    assert job_files([tmp_path, tmp_path / "job.toml"]) == [tmp_path / "job.toml"]


@pytest.mark.parametrize("path", sorted(resource("jobs", "").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_jobs_load(path):
    assert load_job(path, read_only=True).source.production


def test_a_name_is_the_same_however_its_accents_were_typed(shop):
    assert shop.job(name="cafe\u0301").name == "caf\u00e9"
