"""Table 6: `gap-edge train --target-images`, against DANN."""

import torch.nn.functional as F
from torch import Tensor

from benchmarks.paper.study import BATCH_SIZE, Pair, Study
from gap_edge.models.classifier import BOTTLENECK_WIDTH
from gap_edge.models.gan import Perceptron
from gap_edge.training.adversary import Adversary, reverse_gradient

METHODS = ("Source", "DANN", "GAP", "GAP + KD")
DANN_WIDTH = 1024


class Dann(Adversary):
    """Its discriminator reads the bottleneck's output, under cross-entropy."""

    def __init__(self, targets: Tensor, classes: int) -> None:
        super().__init__(targets, classes)
        self.discriminator = Perceptron(BOTTLENECK_WIDTH, DANN_WIDTH, DANN_WIDTH, 1)

    def forward(self, embeddings: Tensor, logits: Tensor, sources: int, progress: float) -> Tensor:
        scores = self.discriminator(reverse_gradient(embeddings, progress))
        return (F.softplus(-scores[:sources]).mean() + F.softplus(scores[sources:]).mean()) / 2


def train_pair(study: Study, pair: Pair, method: str, smoothing: float) -> dict[str, float]:
    source, target, test = map(study.encoded, (*pair, study.scored_on(pair[1])))
    trainer, classes = study.trainer(), len(study.classes)
    adversary = {
        "Source": None,
        "DANN": Dann(target.values, classes),
        "GAP": Adversary(target.values, classes),
        "GAP + KD": Adversary(target.values, classes, distill=True),
    }[method]
    trainer.fit_as_published(
        source, study.source_epochs, adversary, batch_size=BATCH_SIZE, smoothing=smoothing
    )
    right = trainer.posteriors(trainer.features(test)).argmax(1) == test.labels
    return {"accuracy": float(right.float().mean())}
