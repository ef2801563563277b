"""Results reach any stdout, or the command says why not."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gap_edge import Skipped
from gap_edge.cli import terminal


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("utf-8", "é Я 写"),
        ("utf-16", "é Я 写"),
        ("cp1251", r"\xe9 Я \u5199"),
        ("cp1252", r"é \u042f \u5199"),
        ("ascii", r"\xe9 \u042f \u5199"),
    ],
)
def test_what_an_encoding_lacks_is_escaped(monkeypatch, encoding, shown):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    terminal.say("é Я 写", "\x1b[2J\udcff")
    terminal.warn("é Я 写")
    terminal.say_json(["é Я 写"])
    said, warned, as_json = stream.buffer.getvalue().decode(encoding).splitlines()
    assert (said, warned) == (shown + "\t\\x1b[2J\\udcff", shown)
    assert json.loads(as_json) == ["é Я 写"]


def test_json_has_no_nan(capsys):
    terminal.say_json({"a": [float("nan"), float("-inf"), 0.1], "b": "NaN"})
    assert capsys.readouterr().out == '{"a": [null, null, 0.1], "b": "NaN"}\n'


def test_a_remedy_is_not_lost_among_many_skipped_photos(capsys):
    terminal.warn_skipped([Skipped("a", "empty")] * 20 + [Skipped("b", "get [heic]")] * 300)
    assert "300 of them: get [heic]" in capsys.readouterr().err


@pytest.fixture
def run_evaluate(colour_model, swatches):
    photos = swatches(red=[(255, 0, 0)])
    command = [sys.executable, "-m", "gap_edge", "evaluate", "--images", photos]

    def run(redirection="", stdout=subprocess.PIPE):
        shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command, "--model", colour_model()]
        buffered = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(shell, stdout=stdout, stderr=subprocess.PIPE, text=True, env=buffered)
        return done.returncode, done.stdout, done.stderr.splitlines()[1:]

    return run


needs_a_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="Linux only")


@needs_a_full_device
def test_a_full_stdout_gets_one_message(run_evaluate):
    code, _, [message] = run_evaluate(">/dev/full")
    assert code == 1
    assert "standard output: No space left on device" in message


@needs_a_full_device
def test_a_full_log_does_not_stop_the_work(run_evaluate):
    code, result, _ = run_evaluate("2>/dev/full")
    assert (code, result.splitlines()[-1]) == (0, "Accuracy: 100.0% of 1 images")


def test_closed_streams_are_no_error(run_evaluate):
    assert run_evaluate(">&- 2>&-") == (0, "", [])


def test_a_reader_that_has_left_ends_the_command_quietly(run_evaluate):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert run_evaluate(stdout=pipe) == (1, None, [])
