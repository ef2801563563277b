"""The kit's bundle: the same graphs and weights, with programs that end before rounding tells."""

from pathlib import Path

from msgspec.structs import replace

from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep
from gap_edge.bundle.reader import Bundle
from gap_edge.bundle.writer import BundleWriter
from gap_edge.storage import replacing

MOST_ROUNDS = 2
MOST_MIN_STEPS = 3
UNGATED = ".ungated"
HOST_GATES = (None, "has_prior", "has_check", "has_previous")


def write_short_bundle(bundle: Bundle, path: Path) -> None:
    """A method that can skip its own stages gains a twin that runs them all."""
    methods = {}
    for name, method in bundle.manifest.methods.items():
        methods[name] = _shortened(method, gated=True)
        if any(stage.when not in HOST_GATES for stage in method.stages()):
            methods[name + UNGATED] = _shortened(method, gated=False)
    with replacing(path) as file:
        writer = BundleWriter(file)
        for member in bundle.manifest.members:
            writer.add(member, bundle.read(member))
        writer.finish(replace(bundle.manifest, methods=methods))


def _shortened(method: Method, gated: bool) -> Method:
    blocks = tuple(
        Block(
            tuple(_shortened_stage(stage, gated) for stage in block.stages),
            block.rounds if block.rounds == "epochs" else min(block.rounds, MOST_ROUNDS),
        )
        for block in method.blocks
    )
    return replace(method, blocks=blocks, epochs=min(method.epochs, MOST_ROUNDS))


def _shortened_stage(stage: Run | Sweep | Epoch, gated: bool) -> Run | Sweep | Epoch:
    if isinstance(stage, Epoch):
        stage = replace(stage, min_steps=min(stage.min_steps, MOST_MIN_STEPS))
    return stage if gated or stage.when in HOST_GATES else replace(stage, when=None)
