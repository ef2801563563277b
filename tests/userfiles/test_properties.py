"""Whatever a file holds, it is read as what was written or refused with a message."""

import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gap_edge.errors import InputError
from gap_edge.photos import Preprocessing
from gap_edge.photos.names import loose_name
from gap_edge.userfiles import read_classes, read_prior
from gap_edge.userfiles.preprocessing import changed, read_preprocessing

quick = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
WORDS = ["mug", "back pack", "café", "room 12", "o'clock", "a, b", "C#", "x-ray", "3d", "R&D: new"]
names = st.lists(st.sampled_from(WORDS), min_size=2, max_size=6, unique_by=loose_name)
PIECES = [
    *"01279,;:=|\t \n\n\n[]{}()\"'-#%.*&",
    "mug",
    "pen",
    "name",
    "weight",
    "size",
    "mean",
    "nc",
]


def as_csv(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@quick
@given(names, st.randoms(use_true_random=False), st.sampled_from(",;\t"), st.booleans())
def test_classes_come_back_in_the_order_of_their_indices(saved, names, random, separator, headed):
    rows = random.sample(list(enumerate(names)), len(names))
    for text in (
        as_csv([("id", "name")] * headed + rows, separator),
        as_csv([(name, index) for index, name in rows], separator),
        json.dumps(dict(rows)),
        repr({name: index for index, name in rows}),
        "\n".join(names),
    ):
        assert read_classes(saved(text), len(names)) == names


@quick
@given(names, st.lists(st.integers(7, 999), min_size=6, max_size=6), st.sampled_from(",;\t"))
def test_weights_come_back_as_shares(saved, names, weights, separator):
    written = dict(zip(names, weights, strict=False))
    shares = {name: weight / sum(written.values()) for name, weight in written.items()}
    for text in (as_csv(written.items(), separator), json.dumps(written)):
        assert read_prior(saved(text), WORDS) == pytest.approx(shares)


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=24).map("".join))
def test_any_text_gives_a_valid_result_or_a_message(saved, text):
    with suppress(InputError):
        assert len(set(read_classes(saved(text), 2))) == 2
    with suppress(InputError):
        assert sum(read_prior(saved(text), ["mug", "pen", "1"]).values()) == pytest.approx(1)
    with suppress(InputError):
        assert changed(Preprocessing(), read_preprocessing(saved(text))).shape[0] == 3
