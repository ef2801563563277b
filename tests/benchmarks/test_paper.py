import json
import shutil

import pytest
from click.testing import CliRunner

import gap_edge
from benchmarks.paper.__main__ import main
from benchmarks.paper.study import Study


@pytest.fixture
def paper(digits, tmp_path, monkeypatch):
    """Runs the benchmark on two domains of digits, with a bundle that is already exported."""
    for domain in ("printed", "handwritten"):
        shutil.copytree(digits / domain, tmp_path / "set" / domain)
    monkeypatch.setattr(Study, "bundle", lambda study, domain: digits / "model.gap")
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)
    monkeypatch.chdir(tmp_path)

    def run(experiment):
        line = "--data set --arch lenet --depth all --source-epochs 1 --pair printed handwritten"
        ran = CliRunner().invoke(main, f"{line} {experiment}".split(), catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        rows = [row.strip("| ").split(" | ") for row in ran.stdout.splitlines()[2:]]
        return {name: float(score) for name, score, _ in rows}, ran.stderr.count("Running")

    return run


def test_a_finished_run_is_not_repeated_and_scores_as_evaluate_does(paper, digits):
    first, runs = paper("adapt --method gap --epochs 1")
    assert runs == 1
    shipped = gap_edge.evaluate(digits / "handwritten", digits / "model.gap")
    assert first["Source + LS"] == pytest.approx(100 * shipped.accuracy, abs=0.51)
    both, runs = paper("adapt --method auto --method gap --epochs 1")
    assert (runs, both["gap"]) == (1, first["gap"])
    assert paper("adapt --method gap --epochs 2")[1] == 1


def test_a_test_split_is_what_gets_scored(paper, digits, tmp_path):
    shutil.copytree(digits / "printed", tmp_path / "set" / "handwritten.test")
    paper("adapt --method gap --epochs 1")
    (log,) = tmp_path.rglob("runs.jsonl")
    scored = json.loads(log.read_text())["result"]["before"]["accuracy"]
    assert scored == gap_edge.evaluate(digits / "printed", digits / "model.gap").accuracy
