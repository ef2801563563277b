"""Table 5 and figure 4: the methods' own recipes, in PyTorch, at bottleneck depth."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.paper.study import Pair, Study
from benchmarks.rolls import rivals
from benchmarks.rolls.methods import Result, linear, run_recipe
from gap_edge.method import alignment
from gap_edge.method.recipes import recipes
from gap_edge.method.source import Source
from gap_edge.training.checkpoint import restore_own

CROSS_ENTROPY = {
    "discriminator_loss": lambda real, fake: (
        (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2
    ),
    "generator_losses": lambda fake: F.softplus(-fake) / 2,
}


def adapt_features(
    study: Study, pair: Pair, method: str, smoothing: float, batch_size: int, seed: int
) -> dict[str, float]:
    """`method` is `source`, `shot-im`, `auto`, `gap`, or `gap-bce` for cross-entropy alignment."""
    source = _source(study.checkpoint(pair[0], smoothing))
    features = study.encoded(pair[1]).values.float()
    result = Result()
    if method == "shot-im":
        torch.manual_seed(seed)
        result = linear(rivals.shot(source, features, batch_size, label_weight=0))
    elif method != "source":
        result = _run(source, method, features, batch_size, seed)
    test = study.encoded(study.scored_on(pair[1]))
    labels = result.answers(source, test.values.float())["logits"].argmax(1)
    return {"accuracy": float((labels == test.labels).float().mean())}


def _run(source: Source, method: str, features: Tensor, batch_size: int, seed: int) -> Result:
    recipe = recipes(source)[method.removesuffix("-bce")]
    with ExitStack() as changes:
        if method.endswith("-bce"):
            changes.enter_context(patch.multiple(alignment, **CROSS_ENTROPY))
        result = run_recipe(recipe, features, batch_size, seed)
    return result if result.adopted else Result()


@cache
def _source(path: Path) -> Source:
    return restore_own(torch.load(path)).past_backbone()
