"""The C example."""

import os
import subprocess

import gap_edge
from gap_edge import evaluate


def example(*words):
    command = [os.environ["GAP_EDGE_EXAMPLE"], *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_it_improves_the_demos_model(demo, out, tmp_path):
    roll = sorted((demo / "camera_roll").iterdir())
    (tmp_path / "empty.png").touch()
    done = example(
        "adapt", demo / "model.gap", out, tmp_path / "frames", *roll, tmp_path / "empty.png"
    )
    assert f"on {len(roll)} photos" in done.stdout and "empty.png" in done.stderr
    before, after = (evaluate(demo / "handwritten", each) for each in (demo / "model.gap", out))
    assert after.accuracy > before.accuracy + 0.05

    rows = [line.split("\t") for line in example("predict", out, *roll[:20]).stdout.splitlines()]
    classifier = gap_edge.Classifier(out)
    assert [row[1] for row in rows] == [classifier.predict(photo).label for photo in roll[:20]]
    example("rollback", out)
    assert gap_edge.status(out).weights == "shipped"
