import json
import pickle
import shlex

import polars as pl
import pytest

from shiftwatch.nightly.attempts import BatchAuditor
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from tests.nightly.shop import cli, day, rows

LATE = 'labels = "labels"'


def run(job, number):
    result = run_job(job, Plan(date=day(number))).results[-1]
    assert result.entry, result.message
    return store_of(job).audit(result.entry)


def pick(shop, name, size, *more):
    done = cli("pick", shop.path, "--date", day(1), "--rows", size, "--out", shop.folder / name, *more)
    assert done.exit_code == 0, done.output
    return pl.read_csv(shop.folder / name), done.output


def waiting_night(shop, **job):
    labels = shop.night(1, count=2000, late=True)
    shop.append("labels", labels.clear())
    return shop.job(source=LATE, **job), labels


def accuracy(count=2000):
    return rows(count, 1).select(((pl.col("score") >= 0.5) == pl.col("label")).mean()).item()


def test_the_reports_command_picks_and_the_next_night_weights_the_labels(shop, monkeypatch):
    job, labels = waiting_night(shop)
    monkeypatch.chdir(shop.folder)
    command = next(line for line in cli("run", shop.path, "--date", day(1)).output.splitlines() if " pick /" in line)
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    picked = pl.read_csv(f"to-label-{day(1)}.csv")
    shop.append("labels", labels.join(picked, on="id", how="semi"))
    shop.night(2, late=True)
    run(job, 2)
    found = store_of(job).audit(store_of(job).latest(day(1)))
    assert (found.rows.picked, found.alerts) == (len(picked), ())
    assert found.primary.observed.value == pytest.approx(accuracy(), abs=0.025)
    shop.append("labels", labels)
    assert run(job, 1).primary.observed.value == pytest.approx(accuracy())


def test_the_same_command_repeats_a_pick_and_another_adds_to_it(shop):
    job, labels = waiting_night(shop)
    shop.append("labels", labels[:100])
    first, again = pick(shop, "a.csv", 200)[0], pick(shop, "b.csv", 200)
    assert again[0].equals(first)
    assert "picked last time" in again[1]
    shop.append("labels", labels.join(first, on="id", how="semi"))
    second, said = pick(shop, "c.csv", 200)
    assert "still count" in said
    assert len({*labels["id"][:100], *first["id"], *second["id"]}) == 500
    shop.append("labels", labels.join(second, on="id", how="semi"))
    found = run(job, 1)
    assert found.rows.picked == 500
    assert found.primary.observed.value == pytest.approx(accuracy(), abs=0.04)

    worker = pickle.loads(pickle.dumps(BatchAuditor(job)))  # it may not see the store
    store_of(job).picks_file(day(1)).write_text("damaged")
    _, production = worker.sides(worker.reader.calendar.named(day(1))[0], 0)
    assert production.read(["label_weight"]).sum().item() == pytest.approx(2000)
    assert "Restore it" in run_job(job, Plan(date=day(1))).results[-1].message


def test_labels_may_come_in_the_production_query_and_ids_may_go(shop):
    labels, job = shop.night(1, count=2000, late=True), shop.job()
    shop.sql("ALTER TABLE predictions ADD label INTEGER")
    picked, _ = pick(shop, "a.csv", 100)
    shop.append("found", labels.join(picked, on="id", how="semi"))
    shop.sql("UPDATE predictions p SET label = found.label FROM found WHERE p.id = found.id")
    shop.sql(f"DELETE FROM predictions WHERE id = {picked['id'][0]}")
    assert run(job, 1).rows.picked == 99
    assert "no longer has 1 of the ids" in pick(shop, "b.csv", 10)[1]


def test_weights_in_the_table_of_labels_are_used(shop):
    labels = shop.night(1, count=2000, late=True)
    shop.append("labels", labels[::10].with_columns(label_weight=10.0))
    assert run(shop.job(source=LATE), 1).rows.picked == 200


def test_picked_labels_are_not_withheld_with_a_feed_of_one_outcome(shop):
    job, labels = waiting_night(shop, audit="unlabelled_as = { label = 0, after_batches = 2 }")
    picked, _ = pick(shop, "a.csv", 300)
    shop.append("labels", labels.filter(pl.col("id").is_in(picked["id"].implode()) | (pl.col("label") == 1)))
    found = run(job, 1)
    assert (found.rows.labelled, found.rows.picked) == (300, 300)


def test_a_job_without_an_id_says_that_it_cannot_remember(shop):
    shop.night(1, late=True)
    shop.job()
    shop.path.write_text(shop.path.read_text().replace('id = "id"\n', ""))
    picked, said = pick(shop, "a.csv", 50)
    assert picked.columns == ["row", "id", "x", "z", "score", "label_weight"]
    assert "cannot remember" in said
    assert cli("pick", shop.path, "--rows", 5, "--out", shop.folder / "a.csv").exit_code == 2
    empty = cli("pick", shop.path, "--rows", 5, "--date", day(9), "--out", shop.folder / "b.csv")
    assert (empty.exit_code, "has no rows" in empty.output) == (1, True)


def test_ids_stay_text_in_a_spreadsheet_and_find_their_rows_again(shop):
    names = pl.Series("id", [f"{start}{at}" for at in range(100) for start in ("=A", "00", "-", "9" * 17)])
    shop.append("predictions", rows(400, 1).drop("label").with_columns(names))
    job = shop.job(production="predictions", source='labels = "labels.csv"')
    (shop.folder / "labels.csv").write_text("id,label\nnone,1\n")
    assert "write an .xlsx file" in pick(shop, "a.csv", 120)[1]
    assert cli("pick", shop.path, "--date", day(1), "--rows", 120, "--out", shop.folder / "a.xlsx").exit_code == 0
    sheet, text = pl.read_excel(shop.folder / "a.xlsx"), pl.read_csv(shop.folder / "a.csv", infer_schema=False)
    assert sheet["id"].equals(names[sheet["row"]])
    assert not text["id"].str.contains("^[=-]").any()
    text.select("id", label=rows(400, 1)["label"][sheet["row"]]).write_csv(shop.folder / "labels.csv")
    assert run(job, 1).rows.picked == 120


def test_one_audit_picks_too(tmp_path):
    files, out = (tmp_path / "v.csv", tmp_path / "p.csv"), tmp_path / "picked.csv"
    rows(800, 0).write_csv(files[0])
    rows(800, 1).drop("label").write_csv(files[1])
    words = ["audit", *files, "--label", "label", "--score", "score", "--id", "id"]
    assert cli(*words, "--pick", 90).exit_code == 2
    assert "--export-picked to-label.csv" in cli(*words, "--pick", 90, "--export-picked", out).output
    joined = rows(800, 1).join(pl.read_csv(out), on="id", how="left")
    joined.with_columns(label=pl.when(pl.col("label_weight") > 0).then("label")).write_csv(files[1])
    assert json.loads(cli(*words, "--json").stdout)["rows"]["picked"] == 90


def test_an_id_that_came_back_changed_is_reported(shop):
    _, labels = waiting_night(shop)
    returned = labels.join(pick(shop, "a.csv", 100)[0], on="id").select("id", "label", "label_weight")
    shop.sql("DROP TABLE labels")
    shop.append("labels", returned[3:])
    assert "never picked" not in pick(shop, "b.csv", 50)[1]
    shop.append("labels", returned[:3].with_columns(-pl.col("id") - 1))
    assert "3 of the ids that came back with a label_weight were never picked" in pick(shop, "c.csv", 50)[1]
