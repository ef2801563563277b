"""The default method as a PyTorch script would run it, from photo files to an adapted model."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

from benchmarks.rolls.methods import Result, run_recipe
from gap_edge.bundle.manifest import GRADIENT
from gap_edge.exporters.api import DEFAULT_DEPTH
from gap_edge.method.auto import Tuning, auto, teach
from gap_edge.method.optimizers import STUDENT, rise_and_fall
from gap_edge.method.probes import PROBES, blank_images, probe_images
from gap_edge.method.recipe import Call, Tensors
from gap_edge.method.source import Source
from gap_edge.models.witness import WitnessEncoder
from gap_edge.photos import load_many
from gap_edge.surgery.cut import cut
from gap_edge.training.checkpoint import Checkpoint

BATCH_SIZE = 16
BY_CHANNEL = {nn.Linear: per_channel_dynamic_qconfig}
Network = Callable[[Tensor], Tensor]


class ChannelsLast(Source):
    def unpack(self, tensors: Tensors) -> dict[str, Tensor]:
        parts = super().unpack(tensors)
        return parts | {"cut": _channels_last(parts["cut"])}


class Rival:
    """The frozen layers and the witness each run in their fastest form. Finding it is not timed."""

    @torch.no_grad()
    def __init__(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.witness
        self._preprocessing = shown = checkpoint.description.preprocessing
        backbone = checkpoint.classifier.backbone.eval()
        prefix, tail = cut(backbone, shown.shape, DEFAULT_DEPTH)
        self.source = ChannelsLast(
            **vars(checkpoint.past_backbone())
            | {"tail": tail, "witness": checkpoint.witness}
            | {"probes": prefix(probe_images(PROBES, shown.shape))}
            | {"blanks": prefix(blank_images(shown))}
        )
        witness = WitnessEncoder(checkpoint.witness.name, shown)
        prefix.to(memory_format=torch.channels_last)
        batch = _channels_last(probe_images(BATCH_SIZE, shown.shape))
        captured = torch.export.export(prefix, (batch,)).module()
        choices = (
            {"eager": prefix, "compiled": torch.compile(captured, options={"freezing": True})},
            {"eager": witness, "int8": quantize_dynamic(witness, BY_CHANNEL)},
        )
        self.forms = [_fastest(forms, batch) for forms in choices]
        self._networks = [forms[name] for forms, name in zip(choices, self.forms, strict=True)]

    def adapt(self, photos: Sequence[Path]) -> Result:
        recipe, update = auto(self.source), _fused_adam(teach.rates(Tuning(), self.source))
        calls = {**recipe.calls, "auto_update": update}
        return run_recipe(replace(recipe, calls=calls), self.rows(photos))

    @torch.no_grad()
    def rows(self, photos: Sequence[Path]) -> Tensor:
        """The next photos decode meanwhile."""
        images, rows = load_many(photos, self._preprocessing, torch.get_num_threads()), []
        while some := list(islice(images, BATCH_SIZE)):
            # A compiled network takes full batches only.
            batch = _channels_last(torch.from_numpy(np.stack((some * BATCH_SIZE)[:BATCH_SIZE])))
            rows.append(torch.cat([each(batch).flatten(1) for each in self._networks], 1))
        return torch.cat(rows)[: len(photos)]


def _fused_adam(rates: Mapping[str, float]) -> Call:
    weights: dict[str, Tensor] = {}
    optimizer = torch.optim.Adam([{"params": []}], 0, STUDENT.betas, STUDENT.epsilon, fused=True)

    def update(tensors: Tensors) -> dict[str, Tensor]:
        for name in rates.keys() - weights.keys():
            weights[name] = tensors[name]
            optimizer.add_param_group({"params": [weights[name]]})
        pace = float(rise_and_fall(tensors["progress"]))
        for (name, weight), group in zip(weights.items(), optimizer.param_groups[1:], strict=True):
            weight.grad, group["lr"] = tensors[GRADIENT + name].contiguous(), pace * rates[name]
        optimizer.step()
        return weights | {GRADIENT + name: tensors[GRADIENT + name].zero_() for name in weights}

    return Call([update])


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


@torch.no_grad()
def _fastest(forms: dict[str, Network], batch: Tensor) -> str:
    def seconds(name: str) -> float:
        started = time.perf_counter()
        forms[name](batch)
        return time.perf_counter() - started

    return min(forms, key=lambda name: min(seconds(name) for _ in range(3)))
