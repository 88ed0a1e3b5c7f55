"""The largest inputs that an audit accepts. Beyond them it refuses at once."""

from shiftwatch.errors import DataError

COLUMNS = 16_384  # of a text file; as many as a spreadsheet holds
FEATURES = 5_000
CLASSES = 1_000
LEVELS = 1_000_000  # of one feature, in validation
TEXT_LENGTH = 10_000  # characters of a level or a class name; the rest is cut off
EMBEDDING_WIDTH = 8_192
VALIDATION_CELLS = 500_000_000  # rows times features and scores; validation is held in memory

FEWEST_SHOWN = 10  # a value on fewer rows could point to a person, so no result names it


def refuse_above(limit: int, found: int, what: str, fix: str) -> None:
    if found > limit:
        raise DataError(f"{what} is {found:,}, and the limit is {limit:,}. {fix}")
