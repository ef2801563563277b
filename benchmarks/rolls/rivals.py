"""SHOT, at bottleneck depth."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method import optimizers
from gap_edge.method.necks import STATISTICS_MOMENTUM, neck_of
from gap_edge.method.source import Source
from gap_edge.training.steps import descend

BATCH_SIZE = 64
SHOT_EPOCHS = 15
Linear = tuple[Tensor, Tensor]


class _Learner:
    """A copy of the bottleneck or adapter, under batch statistics, and the frozen head."""

    def __init__(self, source: Source) -> None:
        self._neck = neck_of(source)
        tensors = self._neck.tensors | source.head.state_dict(prefix="head.")
        self._tensors = copy.deepcopy(tensors)

    def weights(self) -> list[Tensor]:
        return [self._tensors[name].requires_grad_() for name in self._neck.weights]

    def embed(self, features: Tensor, dropout: bool = False) -> Tensor:
        draw = torch.rand if dropout else torch.ones
        inputs = {name: draw(len(features), *d.shape) for name, d in self._neck.draws.items()}
        inputs |= {"features": features, "step_size": torch.tensor(float(len(features)))}
        outputs = self._neck.train(self._tensors | inputs)
        embeddings = outputs.pop("embeddings")
        self._tensors |= outputs
        # With no unit dropped, dropout's doubling has to be undone.
        return embeddings / 2 if self._neck.draws and not dropout else embeddings

    def logits(self, embeddings: Tensor) -> Tensor:
        return F.linear(embeddings, self._tensors["head.weight"], self._tensors["head.bias"])

    @torch.no_grad()
    def finish(self, features: Tensor) -> Linear:
        """With the running statistics settled on the whole roll's."""
        before = dict(self._tensors)
        self.embed(features)
        for name, old in before.items():
            self._tensors[name] = old + (self._tensors[name] - old) / STATISTICS_MOMENTUM
        folded = self._neck.fold(self._tensors)
        return folded["classifier.weight"], folded["classifier.bias"]


def shot(
    source: Source, features: Tensor, batch_size: int = BATCH_SIZE, label_weight: float = 0.3
) -> Linear:
    """Information maximisation, with centroid labels each epoch. Without those it is SHOT-IM."""
    learner = _Learner(source)
    optimizer = torch.optim.SGD(learner.weights(), momentum=0.9, weight_decay=1e-3, nesterov=True)
    for epoch in range(SHOT_EPOCHS):
        decay = float(optimizers.decay(torch.tensor(epoch / SHOT_EPOCHS)))
        optimizer.param_groups[0]["lr"] = 0.01 * decay
        labels = _centroid_labels(learner, features)
        for rows in _batches(len(features), batch_size):
            logits = learner.logits(learner.embed(features[rows], dropout=True))
            posteriors = logits.softmax(1)
            information = _entropy(posteriors.mean(0)) - _entropy(posteriors).mean()
            descend(optimizer, label_weight * F.cross_entropy(logits, labels[rows]) - information)
    return learner.finish(features)


@torch.no_grad()
def _centroid_labels(learner: _Learner, features: Tensor) -> Tensor:
    embeddings = learner.embed(features)
    members = learner.logits(embeddings).softmax(1)
    points = F.normalize(F.pad(embeddings, (0, 1), value=1))
    for _ in range(2):
        labels = (points @ F.normalize(members.T @ points).T).argmax(1)
        members = F.one_hot(labels, members.shape[1]).float()
    return labels


def _batches(count: int, size: int) -> tuple[Tensor, ...]:
    return torch.randperm(count).tensor_split(max(min(round(count / size), count // 2), 1))


def _entropy(shares: Tensor) -> Tensor:
    return -(shares * (shares + 1e-5).log()).sum(-1)
