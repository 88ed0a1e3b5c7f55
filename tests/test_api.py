"""The keywords of `shiftwatch.audit`, as help() and editors show them."""

import inspect
import pydoc

import pytest
from msgspec.structs import asdict

import shiftwatch
from shiftwatch.settings import AuditSettings


def test_the_keywords_are_the_settings_with_their_defaults():
    parameters = dict(inspect.signature(shiftwatch.audit).parameters)
    for name in ("validation", "production", "alerts", "recent", "golden"):
        del parameters[name]
    assert {name: parameter.default for name, parameter in parameters.items()} == asdict(AuditSettings())


def test_help_explains_each_keyword():
    text = pydoc.plain(pydoc.render_doc(shiftwatch.audit))
    assert "top_k: The k of top-k accuracy." in text
    assert "None" not in [line.split(": ")[-1] for line in shiftwatch.audit.__doc__.splitlines()]
    assert "audit" in dir(shiftwatch)


def test_a_misspelt_keyword_is_answered_with_the_nearest():
    with pytest.raises(shiftwatch.SettingsError, match="Did you mean 'label'"):
        shiftwatch.audit(None, None, lable="y")
