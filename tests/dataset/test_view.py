import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.dataset.columns.view import Columns
from shiftwatch.sources.cells import CodedText
from shiftwatch.sources.fingerprints import digest_rows

SCHEMA = {"number": pl.Float64, "level": pl.String}
ROW = st.tuples(st.none() | st.floats(allow_nan=False), st.none() | st.text(max_size=20) | st.sampled_from("ab"))
FRAMES = st.lists(ROW, min_size=1, max_size=12).map(lambda rows: pl.DataFrame(rows, SCHEMA, orient="row"))


def columns_of(frame):
    return Columns({"number": frame["number"], "level": CodedText.of(frame["level"])}, frame.height)


def choice(data, rows):
    return np.array(
        data.draw(st.lists(st.integers(0, rows - 1), max_size=2 * rows) | st.permutations(range(rows))), int
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(FRAMES, min_size=1, max_size=3), st.data())
def test_a_view_answers_as_a_frame_of_the_same_rows_does(frames, data):
    view, frame = Columns.concat([columns_of(each) for each in frames]), pl.concat(frames)
    choices = [choice(data, frame.height) for _ in range(2)]
    view, frame = Columns.concat([view.take(at) for at in choices]), pl.concat([frame[at] for at in choices])
    if frame.height:
        again = choice(data, frame.height)
        view, frame = view.take(again), frame[again]
    for each in (view, view.copied()):
        assert each.frame().rows() == frame.rows()
        for name in SCHEMA:
            assert each.unordered(name).sort().to_list() == frame[name].sort().to_list()
            assert each.each(name, lambda c: c.hash().to_numpy()).tolist() == frame[name].hash().to_list()
        assert each.cache_key()[1].tolist() == columns_of(frame).cache_key()[1].tolist()
        counted = each.level_counts("level").group_by("level").sum()
        assert dict(counted.rows()) == dict(frame["level"].value_counts().rows())


@settings(derandomize=True, deadline=None, max_examples=30)
@given(FRAMES)
def test_coded_text_has_the_same_fingerprint(frame):
    assert digest_rows(frame, {"level": CodedText.of(frame["level"])}) == digest_rows(frame)
