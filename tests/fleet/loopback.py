"""What scripts/test-fleet runs: rounds over Flower, and then the same by hand, to equal bytes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

import gap_edge
from gap_edge import fleet

APP = Path(__file__).resolve().parents[2] / "examples" / "flower"
GAP_EDGE = [sys.executable, "-m", "gap_edge", "fleet"]
HOST = "127.0.0.1"
SURVIVORS, VICTIM = ("a", "b"), "c"
DEVICES = (*SURVIVORS, VICTIM)
PHOTOS = 40
ROUNDS = 2
LEAST_ANSWER_SECONDS = 20
PATIENCE_SECONDS = 300
STARTED = time.monotonic()


def over_flower(work, running):
    link_port, *node_ports = free_ports(1 + len(DEVICES))
    address, server = f"{HOST}:{link_port}", work / "server"
    (server / "flower").mkdir(parents=True)
    (server / "flower/config.toml").write_text(
        f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "{address}"\ninsecure = true\n'
    )

    def start(folder, *arguments):
        process = psutil.Popen(
            [*GAP_EDGE, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"FLWR_HOME": str(folder / "flower")},
            stdout=running.enter_context((folder / f"{arguments[0]}.log").open("w")),
            stderr=subprocess.STDOUT,
        )
        running.callback(kill, process)
        return process

    link = start(server, "superlink", "--insecure", "--host", HOST, "--port", link_port)
    nodes = {}
    for name, port in zip(DEVICES, node_ports, strict=True):
        config = "images='photos' bundle='../model.gap' cache-dir='.' threads=1"
        listen = ("--host", HOST, "--port", port)
        options = ("--insecure", "--superlink", address, *listen, "--node-config", config)
        nodes[name] = start(work / name, "supernode", *options)
    wait_for("the SuperLink listens", lambda: listening(link), link)
    timeout = max(LEAST_ANSWER_SECONDS, round(3 * seconds()))  # A busy machine gets longer.
    plan = f"bundle='../model.gap' rounds={ROUNDS} min-nodes=3 timeout={timeout}"
    run = start(server, "flwr", "run", APP, "--stream", "--run-config", plan)

    wait_for("the first merge is written", (server / "fleet.gap").exists, run)
    assert {ip for process in (link, *nodes.values()) for ip in listening(process)} == {HOST}
    kill(nodes[VICTIM])
    say(f"killed the SuperNode {VICTIM}")
    by_hand(work)  # Meanwhile, the server waits for the victim.
    assert run.wait(PATIENCE_SECONDS) == 0
    assert f"Round {ROUNDS}: {len(SURVIVORS)} answered" in (server / "flwr.log").read_text()


def by_hand(work):
    """The same rounds with no Flower. The victim takes part in the first alone."""
    hand, bundle = work / "by-hand", work / "model.gap"
    settings = gap_edge.Settings(cache_dir=hand, threads=1)
    for number in range(ROUNDS + 1):
        if number:
            bundle = command(
                "merge", hand / "devices", "--bundle", bundle, "--out", hand / "fleet.gap"
            )["out"]
        for name in SURVIVORS if number else DEVICES:
            gap_edge.adapt(work / name / "photos", bundle, hand / "devices" / name, settings)


def compare(work):
    server, hand = work / "server", work / "by-hand"
    again = command(
        "merge", server / "devices", "--bundle", work / "model.gap", "--out", work / "again.gap"
    )
    assert len(again["merged"]) == len(DEVICES)
    for bundle in (
        server / "fleet.gap",
        hand / "fleet.gap",
        *(work / n / "fleet.gap" for n in SURVIVORS),
    ):
        assert bundle.read_bytes() == (work / "again.gap").read_bytes(), bundle
    for name in SURVIVORS:
        ours, theirs = (
            gap_edge.status(at) for at in (work / name / "adapted", hand / "devices" / name)
        )
        assert ours.model_sha256 == theirs.model_sha256 and ours.weights == "adapted"
        assert ours.last_run.fleet_sha256 == again["fleet_sha256"]
    assert fleet.survey(server / "devices").states["failed"] == 1
    say(f"Flower and `fleet merge` give the same bundle, {again['fleet_sha256'][:12]}")


def command(*arguments):
    return json.loads(subprocess.check_output([*GAP_EDGE, *map(str, arguments), "--json"]))


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def listening(process):
    return [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]


def wait_for(what, done, process):
    end = time.monotonic() + PATIENCE_SECONDS
    while not done():
        assert process.poll() is None and time.monotonic() < end, f"Gave up before {what}"
        time.sleep(0.1)
    say(what)


def kill(process):
    """As a power cut would. Each is stopped before its children are listed, so none escapes."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        for child in process.children():
            kill(child)
        process.kill()


def seconds():
    return time.monotonic() - STARTED


def say(what):
    print(f"{seconds():3.0f} s: {what}", flush=True)


def main(demo):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    os.environ |= {"NO_PROXY": HOST, "no_proxy": HOST}
    with tempfile.TemporaryDirectory() as folder:
        work, photos = Path(folder), sorted((demo / "camera_roll").iterdir())
        shutil.copy(demo / "model.gap", work)
        for at, name in enumerate(DEVICES):
            (work / name / "photos").mkdir(parents=True)
            for photo in photos[at * PHOTOS : (at + 1) * PHOTOS]:
                shutil.copy(photo, work / name / "photos")
        try:
            with ExitStack() as running:
                over_flower(work, running)
            compare(work)
        except Exception:
            for log in sorted(work.glob("*/*.log")):
                print(f"== {log.relative_to(work)}", *log.read_text().splitlines()[-40:], sep="\n")
            raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
