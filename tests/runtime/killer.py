"""Calls gap-edge in a process that is really killed. Forking from a warm one keeps that cheap."""

import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import gap_edge
from tests.runtime.support import graphs_remembered

KILLED = "killed"
CHANGES = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def add(bundle, out, settings, frames, label=None):
    with gap_edge.Adaptation(bundle, out, settings) as adaptation:
        return adaptation.add(frames, label=label)


class Killer:
    def __init__(self, bundle, frames):
        """It warms up on these."""
        self._server = subprocess.Popen(
            [sys.executable, "-c", f"import {__name__} as killer; killer.serve()"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        pickle.dump((bundle, frames), self._server.stdin)

    def call(self, function, *arguments, **fate):
        """The result, the error that it raised, or KILLED. `_live` lists the fates."""
        pickle.dump((function, arguments, fate), self._server.stdin)
        self._server.stdin.flush()
        return pickle.load(self._server.stdout)

    def close(self):
        self._server.communicate()


@graphs_remembered()
def serve():
    bundle, frames = pickle.load(sys.stdin.buffer)
    with tempfile.TemporaryDirectory() as folder:
        settings = gap_edge.Settings(threads=1, epochs=1, cache_dir=folder)
        gap_edge.adapt(frames, bundle, Path(folder, "adapted"), settings)
    Image.init()
    while sys.stdin.buffer.peek():
        function, arguments, fate = pickle.load(sys.stdin.buffer)
        seconds = fate.pop("after_seconds", None)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(_live(function, arguments, **fate)))
            os._exit(0)
        os.close(writing)
        if seconds is not None:
            time.sleep(seconds)
            os.kill(child, signal.SIGKILL)
        with os.fdopen(reading, "rb") as pipe:
            answer = pipe.read()
        killed = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        sys.stdout.buffer.write(pickle.dumps(KILLED) if killed else answer)
        sys.stdout.buffer.flush()


def _live(function, arguments, at_change=None, below="", largest_file=None):
    """Dies just before that change to the files `below` a folder, or meets a full disk."""
    changes = iter(range(2**31))

    def watch(event, details):
        reads = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        counts = event in CHANGES and not reads and str(details[0]).startswith(str(below))
        if counts and next(changes) == at_change:
            os.kill(os.getpid(), signal.SIGKILL)

    if at_change is not None:
        sys.addaudithook(watch)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        return function(*arguments)
    except Exception as error:
        return error
