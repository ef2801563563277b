"""Whatever happens to a bundle's bytes, it opens with its true contents or is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gap_edge.bundle import wire
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError
from tests.pinned.support import FIRST

CONTENT = (FIRST / "model.gap").read_bytes()
# The manifest and the zip's directory are at the end, where no checksum of ours covers them.
PLACES = st.integers(0, len(CONTENT) - 1) | st.integers(len(CONTENT) - 8000, len(CONTENT) - 1)
quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "model.gap"


@quick
@given(place=PLACES, removed=st.integers(0, 600), inserted=st.binary(max_size=4))
def test_a_spliced_bundle_is_refused_or_reads_as_the_true_one(scratch, place, removed, inserted):
    scratch.write_bytes(CONTENT[:place] + inserted + CONTENT[place + removed :])
    try:
        opened = Bundle(scratch)
    except BundleError as error:
        assert "Copy it again" in str(error)
        return
    with opened, Bundle(FIRST / "model.gap") as true:
        assert opened.manifest == true.manifest
        np.testing.assert_equal(dict(opened), dict(true))


@quick
@given(st.dictionaries(st.text(), st.text(max_size=200), max_size=4), st.integers(1, 300))
def test_metadata_comes_back_and_a_cut_never_changes_an_entry(entries, cut):
    content = wire.metadata(entries)
    assert wire.read_metadata(memoryview(content)) == entries
    try:
        left = wire.read_metadata(memoryview(content[:-cut]))
    except BundleError:
        return
    assert left.items() <= entries.items()
