import logging

import pytest

from tests.nightly.shop import Shop, webhook


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """Commands set up logging for the whole process."""
    root, ours = logging.getLogger(), logging.getLogger("shiftwatch")
    handlers, levels = root.handlers[:], (root.level, ours.level)
    yield
    root.handlers[:] = handlers
    root.setLevel(levels[0])
    ours.setLevel(levels[1])
