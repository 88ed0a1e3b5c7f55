from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from shiftwatch.report.text import markdown_summary, terminal_summary
from tests.report import records

NAMES = st.lists(st.sampled_from([*"\\`*_[]()<>|~&#!\n\r\x1b\x9b\u202e a", "<b>", "&lt;", "[a](b)"]), min_size=1)


def structure(markdown):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [token.type for block in blocks for token in (block, *(block.children or ())) if token.type != "text"]


def test_the_terminal_leads_with_the_verdict_and_what_to_do():
    lines = terminal_summary(records.audit()).splitlines()
    assert lines[0] == "readmission, 2026-03-09: The model has got worse [model_degraded]"
    assert lines[2] == "Next: Check the model."
    assert [line.split()[0] for line in (lines[1], *lines[-2:])] == ["CRITICAL:", "WARNING", "NOTE"]


def test_both_say_why_a_value_is_undefined():
    for summary in (terminal_summary, markdown_summary):
        assert "undefined (The batch has no labels yet)" in summary(records.unlabelled())
        assert "not measured" in summary(records.bare())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(NAMES.map("".join))
def test_names_stay_text(name):
    audit = records.audit(name=name)
    assert all(line.isprintable() for line in terminal_summary(audit).split("\n"))
    assert structure(markdown_summary(audit)) == structure(markdown_summary(records.audit()))


def test_markdown_mentions_no_one_and_links_nowhere():
    text = markdown_summary(records.audit(name="@team https://example.com"))
    assert "@team" not in text
    assert "https://" not in text
