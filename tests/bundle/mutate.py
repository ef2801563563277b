"""Adapt and predict with seeded mutations of a bundle. Prints how each one ended.

It runs as a process of its own, so that memory can be capped and a crash seen.
"""

import random
import resource
import sys
from pathlib import Path

import numpy as np

import gap_edge
from tests.runtime.support import graphs_remembered
from tests.support import rewrite_bundle

MEMORY_CAP = 3 * 1024**3
ODD_VALUES = [None, True, -1, 0, 1, 7, 2**31, 2**70, 0.5, "", "../x", "infer", "rows", [], {}, [0]]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [(node, key) for key in keys]


def mutate_manifest(chance):
    def edit(manifest, members):
        # A walk from the top gives the small sections as much attention as the large ones.
        holder, key = chance.choice(places(manifest))
        while places(holder[key]) and chance.random() < 0.85:
            holder, key = chance.choice(places(holder[key]))
        if chance.random() < 0.25:
            del holder[key]
        else:
            holder[key] = chance.choice(ODD_VALUES)

    return edit


def damaged(content, chance):
    content = bytearray(content)
    if chance.random() < 0.2:
        return bytes(content[: chance.randrange(len(content))])
    for _ in range(chance.randint(1, 4)):
        # The end of a zip file holds its directory.
        start = max(len(content) - 8000, 0) if chance.random() < 0.5 else 0
        content[chance.randrange(start, len(content))] = chance.randrange(256)
    return bytes(content)


def mutate_member(chance):
    def edit(manifest, members):
        kind = chance.choice(["graphs", "graphs", "tensors"])
        name = chance.choice([name for name in members if name.startswith(kind)])
        members[name] = damaged(members[name], chance)

    return edit


@graphs_remembered()
def main(source, folder, kind, count):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    photos = np.random.default_rng(0).integers(0, 256, (32, 28, 28, 3), np.uint8)
    for seed in range(count):
        chance, bundle, out = random.Random(seed), folder / "mutant.gap", folder / f"out{seed}"
        if kind == "bytes":
            bundle.write_bytes(damaged(source.read_bytes(), chance))
        else:
            edit = mutate_manifest if kind == "manifest" else mutate_member
            rewrite_bundle(source, bundle, edit(chance))
        method = "gap" if seed % 2 else "auto"
        settings = gap_edge.Settings(method=method, epochs=1, threads=1, cache_dir=folder)
        try:
            record = gap_edge.adapt(photos, bundle, out, settings, max_seconds=5)
            assert gap_edge.Classifier(out, threads=1).predict(photos[0]).label is not None
            print(record.outcome)
        except gap_edge.GapEdgeError as error:
            print(type(error).__name__)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
