"""Quantise the prefix with ONNX Runtime's quantiser, but for the layers that suffer from it."""

import copy
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnxruntime.quantization import CalibrationDataReader, QuantType, create_calibrator
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer
from torch import Tensor

from gap_edge.exporters.cleanup import infer_shapes, number_values
from gap_edge.exporters.frozen.narrowing import PRODUCTS, in_bytes, in_halves
from gap_edge.exporters.frozen.network import Network
from gap_edge.progress import OnProgress, tracked

OPS = [*PRODUCTS, "Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu"]
PHOTOS = 80
"""To calibrate on, of which every fifth is kept back to judge by."""
MOST_DRIFTS = (0.1, 0.05)
"""Accuracy on training photos hides much harm, so layers are chosen by how far answers move."""

Layer = tuple[str, ...]
"""The names of a node with weights and of those that follow it, up to the next."""


@dataclass(frozen=True)
class Attempt:
    network: Network
    layers: int
    float_layers: int


def attempts(network: Network, images: Tensor, on_progress: OnProgress | None) -> Iterator[Attempt]:
    """Ever more careful versions of a float32 network. `images` are of its source."""
    kept_back = np.arange(len(images)) % 5 == 0
    quantiser = Quantiser(network, images[~kept_back], images[kept_back], on_progress)
    return map(quantiser.within, MOST_DRIFTS)


def layers_of(prefix: ir.Model) -> list[Layer]:
    layers: list[list[str]] = []
    for node in prefix.graph:
        if node.op_type in PRODUCTS and node.inputs[1] and node.inputs[1].is_initializer():
            layers.append([])
        if layers:
            layers[-1].append(str(node.name))
    return [tuple(layer) for layer in layers]


class Quantiser:
    def __init__(
        self, network: Network, calibration: Tensor, judged: Tensor, on_progress: OnProgress | None
    ) -> None:
        self._network, self._judged, self._on_progress = network, judged, on_progress
        self._expected = network.answers(judged)
        self._layers = layers_of(network.prefix)
        self._proto = ir.to_proto(network.prefix)
        with tempfile.TemporaryDirectory() as folder:
            model, augmented = Path(folder, "prefix.onnx"), Path(folder, "augmented.onnx")
            onnx.save(self._proto, model)
            calibrator = create_calibrator(model, OPS, str(augmented))
            calibrator.collect_data(_Feeds(calibration))
            self._ranges = calibrator.compute_data()

    def within(self, most: float) -> Attempt:
        """With as few layers in floats as keeps the drift to `most`."""
        total, spared = len(self._layers), 0
        # A layer that computes in floats can mostly still store its weights in 8 bits.
        exact = self._network.prefix
        stores = (each for each in (in_bytes, in_halves) if self._drift(each(exact)) <= most / 2)
        store = next(stores, ir.Model.clone)

        def sparing(count: int) -> ir.Model:
            return store(self._quantise(self._worst_first[count:] if count else self._layers))

        if self._drift(prefix := sparing(0)) > most:
            spared = bisect_left(
                range(total), True, 1, key=lambda count: self._drift(sparing(count)) <= most
            )
            prefix = sparing(spared)
        return Attempt(self._network.rounded_to(prefix), total, spared)

    @cached_property
    def _worst_first(self) -> list[Layer]:
        phase = "Finding the layers that suffer in int8"
        layers = tracked(self._layers, len(self._layers), phase, self._on_progress)
        drifts = {layer: self._drift(self._quantise([layer])) for layer in layers}
        return sorted(drifts, key=lambda layer: -drifts[layer])

    def _drift(self, prefix: ir.Model) -> float:
        return self._expected.drift(self._network.rounded_to(prefix).answers(self._judged))

    def _quantise(self, layers: Iterable[Layer]) -> ir.Model:
        nodes = [name for layer in layers for name in layer]
        if not nodes:  # which the quantiser would take for all
            return self._network.prefix
        quantiser = QDQQuantizer(
            copy.deepcopy(self._proto),
            per_channel=True,
            # With all 8 bits, sums saturate on x86 processors that lack VNNI.
            reduce_range=True,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=copy.deepcopy(self._ranges),
            nodes_to_quantize=nodes,
            nodes_to_exclude=[],
            op_types_to_quantize=OPS,
            extra_options={"MatMulConstBOnly": True},
        )
        prefix = ir.from_proto(quantiser.quantize_model())
        prefix.graph.sort()
        infer_shapes(prefix)
        number_values(prefix)
        return prefix


class _Feeds(CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        self._feeds = ({"images": image[None]} for image in images.numpy())

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)
