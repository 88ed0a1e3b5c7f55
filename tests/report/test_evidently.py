import os

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from shiftwatch.report.evidently_report import write_evidently
from tests.report import records

ROWS = 400


def side(seed, **columns):
    random = np.random.default_rng(seed)
    values = random.normal(size=ROWS)
    common = {
        "age": np.append(values[1:], 987654321.0),
        "mean": values.astype(np.float32),
        "constant": np.ones(ROWS),
        "infinite": np.where(values > 1, np.inf, values),
        "person": [f"patient-{seed}-{n}" for n in range(ROWS)],
        records.HOSTILE: [records.HOSTILE, None] * (ROWS // 2),
    }
    return pl.DataFrame(common | columns)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidently")
    validation = side(0, emptied=np.arange(ROWS, dtype=float))
    production = side(1, emptied=pl.Series([None] * ROWS, dtype=pl.Float64))
    features = [records.feature(name, 0.011 * (n + 1), 0.1) for n, name in enumerate(validation.columns[1:])]
    audit = records.audit(features=(records.feature("age", 0.531, 0.4), *features))
    write_evidently(audit, validation, production, folder / "evidently.html", folder / "workspace")
    return audit, folder


def test_it_shows_our_psi_and_its_sample_and_calls_no_one(written, visit):
    page = visit((written[1] / "evidently.html").read_text(encoding="utf-8"))
    expect(page.get_by_text("Dataset Drift is detected")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="0.531")).to_contain_text("age")
    expect(page.get_by_text("400 of 20,000 validation rows")).to_be_visible()
    page.get_by_role("row").filter(has_text="0.531").get_by_role("button").click()
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    assert os.environ["DO_NOT_TRACK"] == "1"


def test_a_feature_that_moved_as_it_always_does_is_no_dataset_drift(tmp_path, visit):
    audit = records.among_nights()
    audit = replace(audit, features=audit.features[:1])
    write_evidently(audit, side(0), side(1), tmp_path / "evidently.html")
    page = visit((tmp_path / "evidently.html").read_text(encoding="utf-8"))
    expect(page.get_by_text("Dataset Drift is NOT detected")).to_be_visible()


def test_it_holds_no_rare_level_extreme_value_or_markup(written):
    html = (written[1] / "evidently.html").read_text(encoding="utf-8")
    assert [text for text in ("patient-", "987654321", "<img src=x") if text in html] == []


@pytest.mark.filterwarnings("ignore")
def test_the_workspace_gains_a_run_a_batch_with_our_psi(written):
    from evidently.ui.workspace import Workspace

    audit, folder = written
    tiny = pl.DataFrame({"age": [1.0, None, 3.0]})
    write_evidently(records.audit(features=audit.features[:1]), tiny, tiny, folder / "next.html", folder / "workspace")
    workspace = Workspace.create(str(folder / "workspace"))
    [project] = workspace.list_projects()
    runs = [workspace.get_run(project.id, run) for run in workspace.list_runs(project.id)]
    scores = [[run.metric_results[key].value for key in run.top_level_metrics[1:]] for run in runs]
    assert project.name == "readmission"
    assert sorted(scores) == [[0.531], [feature.psi for feature in audit.features]]
