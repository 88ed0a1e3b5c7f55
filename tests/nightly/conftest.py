from tests.nightly.fixtures import hook, logging_as_it_was, shop  # noqa: F401
