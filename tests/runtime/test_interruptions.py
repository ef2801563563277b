"""Real kills and real write failures, in processes of their own."""

import random
import subprocess
import sys
import time

import pytest

from gap_edge import Classifier
from gap_edge.runtime.folder.output import OutputFolder

KILLS = 16
CHILD = """
import resource, sys
import gap_edge

roll, bundle, out, cache, largest_file = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest_file), int(largest_file)))
settings = gap_edge.Settings(epochs=3, threads=1, cache_dir=cache, save_every=0)
report = lambda progress: print(progress.phase, progress.fraction, flush=True)
try:
    gap_edge.adapt(roll, bundle, out, settings, on_progress=report)
except gap_edge.errors.StorageError:
    sys.exit(7)
"""


@pytest.fixture
def scene(adapt, bundle, roll, tmp_path):
    """An output that holds an old model; the old and new hashes; a way to start the new run."""
    old, new = adapt(seed=9).model_sha256, adapt(out="unbroken", epochs=3).model_sha256
    assert old != new

    def start(cache, largest_file=2**40):
        paths = [roll, bundle, tmp_path / "adapted", tmp_path / cache]
        command = [sys.executable, "-B", "-c", CHILD, *paths, str(largest_file)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    return OutputFolder(tmp_path / "adapted"), old, new, start


def test_after_kills_at_random_moments_the_model_is_old_or_new_and_the_run_resumes(scene, roll):
    output, old, new, start = scene
    chance, kills, starts = random.Random(0), 0, []
    while kills < KILLS:
        with start("cold") as child:
            events = [child.stdout.readline().split() for _ in range(chance.choice([1, 3, 9, 20]))]
            if events[0][:1] == ["Reading"]:
                events += [child.stdout.readline() for _ in range(chance.randrange(60))]
            time.sleep(chance.uniform(0, 0.02))
            child.kill()
        kills += child.returncode != 0
        starts += [float(events[0][1])] if events[0][:1] == ["Adapting"] else []
        assert output.in_use().sha256 in (old, new)
        if output.in_use().sha256 == new:
            assert output.roll_back().sha256 == old
    assert max(starts) > 0.5, "no run went on from a saved one"
    with start("cold") as child:
        child.communicate()
    assert output.in_use().sha256 == new
    assert Classifier(output.path).predict(next(roll.iterdir())).confidence > 0
    assert not list(output.path.glob(".*.partial"))


def test_a_disk_that_fills_leaves_the_old_model_and_a_run_that_can_finish(scene):
    output, old, new, start = scene
    for largest_file in (0, 30_000, 200_000, 900_000):
        with start("small", largest_file) as child:
            child.communicate()
        assert child.returncode == 7
        assert output.in_use().sha256 == old
    with start("small") as child:
        child.communicate()
    assert output.in_use().sha256 == new


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_no_space_while_switching_models_leaves_a_whole_one(scene, adapt, monkeypatch, failing):
    output, old, new, _ = scene
    flushes = iter(range(1, 10))

    def flush(descriptor):
        if next(flushes) == failing:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(Exception, match=r"Cannot write.*No space"):
        patch.setattr("os.fsync", flush)
        adapt(epochs=3)
    assert output.in_use().sha256 in (old, new)
    assert adapt(epochs=3).model_sha256 == new
