"""A made-up classifier and camera, and `auto` run on their features by the device's own loop."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.method.auto import auto
from gap_edge.method.source import Source
from gap_edge.models.gan import Replicator
from gap_edge.surgery.cut import cut
from gap_edge.training.torch_engine import TorchEngine, starting_tensors

WIDTH = 96


@dataclass
class Adapted:
    tensors: dict
    use: str
    reason_code: str


class World:
    """Each class is a blob. A camera moves all the blobs one way, and each a way of its own."""

    def __init__(self, classes=12, seed=0, batch_norm=False):
        self.classes = classes
        self.random = np.random.default_rng(seed)
        self.centres = self.random.standard_normal((classes, WIDTH))
        self.cameras = {"lab": np.zeros((classes, WIDTH))}
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            head, replicator = nn.Linear(WIDTH, classes), Replicator(classes)
            backbone = nn.Sequential(nn.Flatten())
            if batch_norm:
                backbone = nn.Sequential(
                    nn.Conv2d(WIDTH, WIDTH, 1), nn.BatchNorm2d(WIDTH), *backbone
                )
                nn.init.dirac_(backbone[0].weight)
                nn.init.zeros_(backbone[0].bias)
                backbone[1].running_var.fill_(2)
        # The head sees a small part of what tells the classes apart, as real heads do.
        seen = self.centres * (np.arange(WIDTH) < 24) / 4
        bias = -(seen * self.centres).sum(1) / 2
        head.load_state_dict({"weight": torch.tensor(seen), "bias": torch.tensor(bias)})
        replicator.logit_means.copy_(5 * torch.eye(classes))
        self.shape = (WIDTH, 1, 1) if batch_norm else (WIDTH,)
        _, tail = cut(backbone.eval(), (WIDTH, 1, 1), "all" if batch_norm else "bottleneck")
        self.recipe = auto(Source(tail, None, head, replicator))
        self.shipped = starting_tensors(self.recipe)

    def photos(self, counts, camera="phone"):
        """`counts` photos of each of the first classes, and their labels."""
        if camera not in self.cameras:
            shifts = self.random.standard_normal((self.classes + 1, WIDTH))
            self.cameras[camera] = 0.9 * shifts[0] + 0.4 * shifts[1:]
        labels = np.repeat(np.arange(len(counts)), counts)
        noise = self.random.standard_normal((len(labels), WIDTH)) * (
            0.7 if camera == "lab" else 1.5
        )
        features = (self.centres + self.cameras[camera])[labels] + noise
        return features.astype(np.float32).reshape(-1, *self.shape), labels

    def junk(self, count):
        """Faint blobs of no class."""
        blobs = self.random.standard_normal((8, WIDTH))[np.arange(count) % 8]
        features = blobs + self.random.standard_normal((count, WIDTH))
        features[:, :24] *= 0.1
        return (features + self.centres.mean(0)).astype(np.float32)

    def adapt(self, features, prior=None, check=None, previous=None, batch_size=16):
        check_features, check_labels = check or (features[:0], None)
        method, engine = self.recipe.method, TorchEngine(self.recipe.calls)
        loop = Loop(
            method,
            self.recipe.draws,
            self.shipped,
            engine,
            features,
            batch_size,
            check=check_features,
            epochs=2,
        )
        if previous:
            model = ("classifier.", "tail.")
            weights = {k: v for k, v in previous.tensors.items() if k.startswith(model)}
            loop.read_previous = lambda: weights
        state = initial_state(0, prior, check_labels, previous is not None)
        while not loop.finished(state):
            loop.advance(state)
        assert not state.diverged
        verdict = method.verdicts[int(state.tensors["verdict"])]
        return Adapted(state.tensors, verdict.use, verdict.reason_code)

    def accuracy(self, features, labels, adapted=None):
        tensors = self.shipped | (adapted.tensors if adapted else {}) | {"activations": features}
        logits = TorchEngine(self.recipe.calls).run("infer", tensors)["logits"]
        return float((logits.argmax(1) == labels).mean())

    def unguarded_gain(self, features, labels, adapted):
        return self.accuracy(features, labels, adapted) - self.accuracy(features, labels)

    def gain(self, features, labels, adapted):
        """Of the model that the run leaves in use, when there was none before it."""
        return self.unguarded_gain(features, labels, adapted) if adapted.use == "adapted" else 0.0
