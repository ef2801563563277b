"""The witness as a graph in int8, beside the model's own prefix."""

import math
from dataclasses import dataclass
from functools import cache

import onnx_ir as ir
import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.bundle.manifest import OUTPUT
from gap_edge.errors import ExportError, InputError
from gap_edge.exporters.compose import compose, renamed
from gap_edge.exporters.frozen.narrowing import in_int8
from gap_edge.exporters.frozen.network import Frozen
from gap_edge.exporters.frozen.pieces import pieces
from gap_edge.exporters.trace import trace, trace_frozen
from gap_edge.method.probes import PROBES, probe_images
from gap_edge.method.recipe import Tensors
from gap_edge.method.source import Witness
from gap_edge.models.witness import WitnessEncoder
from gap_edge.photos import Preprocessing

LEAST_COSINE = 0.9


@dataclass(frozen=True)
class FrozenWitness:
    head: Witness
    encoder: Frozen
    licence: str
    notice: str


def freeze_witness(head: Witness, preprocessing: Preprocessing) -> FrozenWitness:
    encoder = WitnessEncoder(head.name, preprocessing)
    if not math.isclose(encoder.fingerprint(), head.fingerprint, rel_tol=1e-6):
        raise InputError(
            f"{encoder.name} is not the witness that the checkpoint was trained with. Add "
            "--source-images, from which it can learn the classes."
        )
    frozen = Frozen(in_int8(trace_frozen(encoder, preprocessing.shape)))
    probes = probe_images(PROBES, preprocessing.shape)
    if not F.cosine_similarity(frozen(probes), encoder(probes)).mean() > LEAST_COSINE:
        raise ExportError(
            f"The witness {encoder.name} does not survive int8, so no bundle was written. Name "
            "another with --witness, or add --witness none."
        )
    return FrozenWitness(head, frozen, encoder.licence, encoder.notice())


def side_by_side(prefix: ir.Model, encoder: ir.Model) -> tuple[ir.Model, list[ir.Model]]:
    """One graph from images to packed rows, and the same as a chain that carries the prefix's."""
    own = renamed(prefix, {OUTPUT + "activations": OUTPUT + "cut"})
    names = {"images": "inner", OUTPUT + "activations": OUTPUT + "seen"}

    def link(before: ir.Model | None, piece: ir.Model) -> ir.Model:
        if before is None:
            models = [own, renamed(piece, names | {"images": "images"})]
        else:
            models = [_unpacking(_row(own), _row(before)), renamed(piece, names)]
        return compose([*models, _packing(_row(own), _row(piece))], ["activations"])

    parts = pieces(encoder)
    return link(None, encoder), list(map(link, [None, *parts], parts))


def _row(model: ir.Model) -> tuple[int, ...]:
    shape = model.graph.outputs[0].shape
    assert shape is not None
    return ir.Shape(shape[1:]).numpy()


@cache
def _packing(cut: tuple[int, ...], seen: tuple[int, ...]) -> ir.Model:
    def pack(tensors: Tensors) -> dict[str, Tensor]:
        return {"activations": torch.cat([tensors[name].flatten(1) for name in ("cut", "seen")], 1)}

    return trace(pack, [{"cut": torch.ones(n, *cut), "seen": torch.ones(n, *seen)} for n in (2, 3)])


@cache
def _unpacking(cut: tuple[int, ...], inner: tuple[int, ...]) -> ir.Model:
    def unpack(tensors: Tensors) -> dict[str, Tensor]:
        first, second = tensors["images"].tensor_split([math.prod(cut)], 1)
        return {"cut": first.unflatten(1, cut), "inner": second.unflatten(1, inner)}

    width = math.prod(cut) + math.prod(inner)
    return trace(unpack, [{"images": torch.ones(n, width)} for n in (2, 3)])
