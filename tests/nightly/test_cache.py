"""What a job keeps from night to night changes no audit."""

import shutil

import polars as pl
import pytest
from msgspec.structs import replace

from shiftwatch.cache import NO_CACHE, Cache
from shiftwatch.nightly.attempts import FILES_A_BATCH
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.propensity import classifier
from shiftwatch.sources.loading import load
from shiftwatch.stats import refinement
from tests.nightly.shop import Shop, day, rows

LATE = 'labels = "outcomes"'


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """The first night is stored, its labels have come, and the second is due."""
    shop = Shop(tmp_path_factory.mktemp("waiting"), validation_rows=1500)
    labels, _ = (shop.night(number, late=True, shift=1.5) for number in (1, 2))
    shop.append("outcomes", labels.clear())
    run_job(shop.job(source=LATE), Plan(date=day(1)))
    shop.append("outcomes", labels)
    for table in ("validation", "predictions"):  # a query may give its rows in any order
        shop.sql(f"CREATE OR REPLACE TABLE {table} AS FROM {table} ORDER BY hash(id)")
    return shop


def night(waiting, folder, change=lambda shop: None, audit=""):
    shop = Shop(folder)
    shutil.copytree(waiting.folder, folder, dirs_exist_ok=True)
    change(shop)
    run_job(job := shop.job(source=LATE, audit=audit), Plan(date=day(2)))
    assert shop.stored() == [f"{day(1)}/1", f"{day(1)}/2", f"{day(2)}/1"]
    audits = map(store_of(job).audit, store_of(job).entries())
    return [replace(each, run=None, provenance=None) for each in audits]


def cached(shop, kind="*"):
    return list(shop.output.glob(f".state/cache/*.{kind}"))


def forget(shop):
    shutil.rmtree(shop.output / ".state/cache")


def alter(shop):
    for path in cached(shop):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0x40
        path.write_bytes(content)


def test_each_thing_is_fitted_once_and_the_audits_are_those_of_no_cache(waiting, tmp_path, monkeypatch):
    fits = []
    for module in (classifier, refinement):
        monkeypatch.setattr(
            module, "boost", lambda problem, m=module, boost=module.boost: fits.append(m) or boost(problem)
        )
    found = night(waiting, tmp_path / "kept")
    assert fits == [classifier]  # tonight's shift
    assert night(waiting, tmp_path / "none", forget) == found == night(waiting, tmp_path / "altered", alter)
    assert (fits.count(classifier), fits.count(refinement) >= 2) == (1 + 2 * 2, True)  # both audits may miss at once


@pytest.mark.parametrize(
    ("statement", "audit"), [("SELECT 1", "seed = 1"), ("UPDATE validation SET label = 1 - label WHERE id < 9", "")]
)
def test_a_change_of_settings_or_validation_gives_what_no_cache_would(waiting, tmp_path, statement, audit):
    found = night(waiting, tmp_path / "kept", lambda shop: shop.sql(statement), audit)
    assert found == night(waiting, tmp_path / "none", lambda shop: (shop.sql(statement), forget(shop)), audit)


def test_a_batchs_files_go_when_its_labels_are_in_or_it_is_too_old(shop):
    shop.append("outcomes", pl.DataFrame(schema={"id": pl.Int64, "label": pl.Int64}))
    shop.job(source=LATE)
    shop.path.write_text(shop.path.read_text().replace("late_label_batches = 3", "late_label_batches = 1"))
    counts = []
    for number in range(1, 7):
        labels = shop.night(number, late=True)
        run_job(job := load_job(shop.path), Plan(date=day(number)))
        counts.append((len(cached(shop, "validation")), len(cached(shop, "batch"))))
    assert counts[-2] == counts[-1] == (counts[0][0], 2 * FILES_A_BATCH)
    shop.append("outcomes", labels)
    run_job(job, Plan(date=day(6)))
    assert len(cached(shop, "batch")) == counts[-1][1] - counts[0][1]


def test_no_figure_of_another_learner_is_kept(tmp_path):
    tables = load(rows(300, 0), "validation"), load(rows(200, 1).drop("label"), "production")
    measure_batch(*tables, AuditSettings(label="label", score="score", learner="logistic"), batch_cache=Cache(tmp_path))
    assert len(list(tmp_path.iterdir())) == 1  # the bins


def test_unknown_territory_is_searched_for_once(tmp_path, monkeypatch):
    validation, batch = rows(1500, 0), rows(800, 1).with_columns(z=pl.col("z") + 50 * (pl.col("id") % 5 == 0))

    def measured(batch, cache):
        tables = load(validation, "validation"), load(batch, "production")
        return measure_batch(*tables, AuditSettings(id="id", label="label", score="score"), batch_cache=cache).measured

    truth = measured(batch, NO_CACHE)
    measured(batch.drop("label"), Cache(tmp_path))
    monkeypatch.delattr("shiftwatch.shift.overlap._search")
    assert truth.overlap.regions
    assert measured(batch, Cache(tmp_path)) == truth
