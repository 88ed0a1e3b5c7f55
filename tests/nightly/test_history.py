"""Each batch is decided on those before it: live, in a backfill, and again in a backtest."""

import json

import pytest

from shiftwatch.decision.models import versions as decision
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.results.periods import Period
from tests.nightly.shop import cli, day

LATE = 'labels = "outcomes"'


@pytest.fixture
def histories(monkeypatch):
    seen, decide = [], decision.decide
    monkeypatch.setattr(decision, "decide", lambda *given: seen.append(given[1]) or decide(*given))
    return seen


def test_a_batch_sees_the_latest_revision_of_each_earlier_one(shop, histories):
    for number in (1, 2, 3):
        shop.night(number)
    job = shop.job()
    backfill(job, day(1), day(3))
    shop.sql("DELETE FROM predictions WHERE id % 10 = 0")
    backfill(job, day(1), day(2))
    seen = [[(night.run.batch, night.run.revision) for night in history.nights] for history in histories]
    assert seen == [[], [(day(1), 1)], [(day(1), 1), (day(2), 1)], [], [(day(1), 2)]]


def test_the_same_periods_are_stored_once(shop):
    store, periods = store_of(shop.job()), (Period(rows=5), Period(rows=6))
    (name,) = {store.add_periods(periods) for _ in range(2)}
    assert store.periods(name) == periods != store.periods(store.add_periods(periods[:1]))


def test_a_backtest_gives_the_messages_that_were_sent_and_follows_new_rules(shop, hook, monkeypatch):
    nights = [{}, {"shift": 1.0}, {"broken": True}, {}, {}, {}]
    labels = [shop.night(number, late=True, **how) for number, how in enumerate(nights, 1)]
    shop.append("outcomes", labels[0].clear())
    monkeypatch.setenv("HOOK", hook.url)
    job = shop.job(source=LATE, tail=hook.notify.replace(hook.url, "${HOOK}"))
    for number, late in enumerate(labels, 1):
        run_job(job, Plan(date=day(number)))
        shop.append("outcomes", late)
    monkeypatch.delenv("HOOK")
    shop.database.unlink()

    def files():
        return {path: path.stat().st_mtime_ns for path in shop.folder.rglob("*")}

    def content(messages):
        return [{key: value for key, value in message.items() if key not in ("id", "at")} for message in messages]

    before, sent = files(), list(hook.posts)
    assert {post["status"] for post in sent} == {"firing", "resolved"}
    assert content(json.loads(cli("backtest", shop.path, "--json").stdout)) == content(sent)
    assert (files(), hook.posts) == (before, sent)
    shop.job(source=LATE, tail="[alerts]\ngap = {}\nfloor.accuracy.critical = 0.5")
    text = cli("backtest", shop.path).stdout
    assert (f"[CRITICAL] shop {day(3)}: floor:accuracy" in text, ": gap" in text, "6 batches" in text) == (
        True,
        False,
        True,
    )


def test_ack_and_accept_change_the_exit_status_and_show_on_the_page(shop, hook, histories):
    shop.night(1), shop.night(2)
    shop.sql("UPDATE predictions SET z = NULL")
    job = shop.job(tail=hook.notify)
    run_job(job, Plan(date=day(1)))
    page = shop.output / "index.html"
    assert hook.posts[0]["ack_command"].endswith("--rule=bad_data --subject=z --for 7d --note WHY")
    assert hook.posts[0]["ack_command"] in page.read_text()
    assert cli("ack", shop.path, "--for", "soon", "--note", "x").exit_code == 2
    assert cli("ack", shop.path, "--for", "7d", "--note", "<b>Feed</b>", "--by", "ops").exit_code == 0
    assert "acknowledged by ops" in page.read_text()
    assert "<b>Feed" not in page.read_text()
    assert (cli("run", shop.path, "--date", day(1)).exit_code, len(hook.posts)) == (0, 1)

    assert cli("accept", shop.path, "--subject", "z", "--note", "Retired").exit_code == 0
    assert hook.posts[1]["status"] == "resolved"
    assert (run_job(job, Plan(date=day(2))).firing, len(hook.posts)) == ([], 2)
    assert histories[-1].accepted == [(day(1), "bad_data", "z")]
    replayed = json.loads(cli("backtest", shop.path, "--json").stdout)
    assert [message["title"] for message in replayed] == [post["title"] for post in hook.posts]
