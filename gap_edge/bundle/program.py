"""The program that a bundle gives its host: which graphs to call, over what, and how often."""

from typing import Annotated, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1, le=10_000)]
MOST_POSTERIORS = 500
MOST_POSTERIOR_VALUES = 200_000


def posteriors_kept(classes: int) -> int:
    """How many a run leaves for its report. A model of many classes keeps fewer."""
    return min(MOST_POSTERIORS, max(MOST_POSTERIOR_VALUES // classes, 1))


class Stage(msgspec.Struct, frozen=True, kw_only=True, tag_field="stage", omit_defaults=True):
    graph: str
    when: str | None = None
    """A scalar tensor. The stage is skipped if it is zero as the stage begins."""

    def graphs(self) -> tuple[str, ...]:
        return (self.graph,)


class Run(Stage, frozen=True, tag="run"):
    """Call the graph once."""


class Sweep(Stage, frozen=True, tag="sweep"):
    """Call the graph on every photo, in order, and keep its outputs as tables."""

    over: Literal["roll", "check"] = "roll"
    into: str = ""
    """Goes before each table's name."""
    weights: Literal["current", "previous"] = "current"
    """`previous` reads the model's tensors from the adapted model in use."""


class Epoch(Stage, frozen=True, tag="epoch"):
    """Shuffle the roll into steps. Each calls the graph on its photos, then the updates."""

    updates: tuple[str, ...]
    step_size: Count | None = None
    """Photos per step, in as many batches as it takes. By default, one batch."""
    min_steps: Count = 1
    """A roll too small for this many steps is shuffled and used again."""
    curves: tuple[str, ...] = ()
    """Scalars whose mean over the epoch is recorded. If one is not finite, the run diverged."""

    def graphs(self) -> tuple[str, ...]:
        return (self.graph, *self.updates)


class Block(msgspec.Struct, frozen=True):
    stages: tuple[Run | Sweep | Epoch, ...]
    rounds: Count | Literal["epochs"] = 1


class Verdict(msgspec.Struct, frozen=True):
    use: Literal["adapted", "source", "in-use"]
    reason_code: str
    reason: str


class Method(msgspec.Struct, frozen=True):
    """A program, which must leave `verdict`, `class_mix` and `changed_share` behind."""

    blocks: tuple[Block, ...]
    verdicts: tuple[Verdict, ...]
    epochs: Count
    min_photos: Count
    min_batch_size: Count = 1
    options: tuple[Literal["prior", "check"], ...] = ()
    """What a user may tell this method."""
    revision: Count = 1
    """Rises when the method changes so much that a host must tell the two apart."""
    takes_labels: bool = False
    """Not among `options`, which hosts of the first release hold to their own two."""
    contributes: tuple[str, ...] = ()
    """The tensors that a run leaves for its fleet."""

    def stages(self) -> list[Run | Sweep | Epoch]:
        return [stage for block in self.blocks for stage in block.stages]

    def graphs(self) -> list[str]:
        """The graphs that the program calls, in the order of their first call."""
        return list(dict.fromkeys(name for stage in self.stages() for name in stage.graphs()))
