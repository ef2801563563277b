"""Real kills and real write failures, in processes of their own."""

import random
import shutil
from itertools import count

import pytest

import gap_edge
from gap_edge.errors import StorageError
from gap_edge.runtime.folder.output import OutputFolder
from tests.runtime import killer as calls
from tests.runtime.killer import KILLED
from tests.runtime.support import comparable, frames_of


@pytest.fixture
def scene(adapt, tmp_path):
    """An output that holds an old model, and the records of it and of the next run, unbroken."""
    old = adapt(epochs=1)
    shutil.copytree(tmp_path / "adapted", tmp_path / "unbroken")
    events = []
    new = adapt(out="unbroken", on_progress=events.append)
    assert old.model_sha256 != new.model_sha256
    return OutputFolder(tmp_path / "adapted"), old, new, len(events)


@pytest.fixture
def killed_at_each_change(killer, tmp_path):
    """Yields after each kill, and then puts the folder and the saved run back as they were."""

    def kills(function, *arguments):
        folders = [tmp_path / "adapted", tmp_path / "cache" / "gap-edge-cache-2" / "runs"]
        for folder in folders:
            shutil.copytree(folder, f"{folder}.before")
        for change in count():
            if killer.call(function, *arguments, at_change=change, below=folders[0]) != KILLED:
                assert change > 10
                return
            yield
            for folder in folders:
                shutil.rmtree(folder)
                shutil.copytree(f"{folder}.before", folder)

    return kills


def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(
    scene, killer, bundle, roll, settings, tmp_path
):
    output, old, new, _ = scene
    chance, cold = random.Random(0), settings(cache_dir=tmp_path / "cold", save_every=0)
    for kills in range(100):  # noqa: B007
        fate = {"at_change": chance.randrange(10, 80), "below": cold.cache_dir}
        record = killer.call(gap_edge.adapt, roll, bundle, output.path, cold, **fate)
        if record != KILLED:
            break
        assert output.in_use().sha256 in (old.model_sha256, new.model_sha256)
    assert kills > 3
    assert comparable(record) == comparable(new)
    assert not list(tmp_path.rglob("*.partial"))


def test_a_kill_at_any_moment_of_the_switch_loses_neither_the_model_nor_its_record(
    scene, adapt, adaptation, killed_at_each_change, bundle, roll, settings
):
    output, old, new, steps = scene
    with adaptation() as nearly:
        assert nearly.run(roll, max_steps=steps).outcome == "paused"
    for _ in killed_at_each_change(gap_edge.adapt, roll, bundle, output.path, settings()):
        assert output.in_use().sha256 in (old.model_sha256, new.model_sha256)
        trained = []
        assert comparable(adapt(on_progress=trained.append)) == comparable(new)
        assert not trained
        assert comparable(output.read_record()) == comparable(new)
        assert output.previous().sha256 == old.model_sha256
        assert len(output.read_history().events) == 2


def test_a_killed_rollback_happens_whole_or_not_at_all(scene, adapt, killed_at_each_change):
    output, old, new, _ = scene
    adapt()
    seen = set()
    for _ in killed_at_each_change(gap_edge.rollback, output.path):
        assert output.in_use().sha256 in (old.model_sha256, new.model_sha256)
        with output.claimed():
            status = gap_edge.status(output.path)
        seen.add((status.model_sha256, status.held, output.read_record().outcome))
    assert seen == {(new.model_sha256, False, "adapted"), (old.model_sha256, True, "kept-previous")}


def test_a_killed_add_leaves_only_whole_frames(killer, adapt, bundle, roll, settings, tmp_path):
    arguments = (bundle, tmp_path / "adapted", settings(), frames_of(roll)[:20])
    for change in range(6, 26, 3):
        assert killer.call(calls.add, *arguments, at_change=change) in (KILLED, [])
    assert killer.call(calls.add, *arguments) == []
    record = adapt(())
    assert (record.images, record.skipped) == (20, [])


def test_a_disk_that_fills_leaves_the_old_model_and_a_run_that_can_finish(
    scene, killer, bundle, roll, settings, tmp_path
):
    output, old, new, _ = scene
    arguments = (roll, bundle, output.path, settings(cache_dir=tmp_path / "small"))
    model_bytes = output.in_use().path.stat().st_size
    for largest_file in (0, 3000, model_bytes - 1):
        assert isinstance(
            killer.call(gap_edge.adapt, *arguments, largest_file=largest_file), StorageError
        )
        assert output.in_use().sha256 == output.read_record().model_sha256 == old.model_sha256
    assert comparable(killer.call(gap_edge.adapt, *arguments)) == comparable(new)
