"""A backbone as a list of ATen ops, and the stretches of that list that can run alone."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from gap_edge.surgery.capture import capture, in_layer, is_traced, layer_of

aten = torch.ops.aten
_ATTENTION = aten.scaled_dot_product_attention.default


@dataclass(frozen=True)
class Stretch:
    """A graph from one activation to a later one. Its `get_attr` nodes name its `tensors`."""

    graph: fx.Graph
    tensors: dict[str, Tensor]
    owner: fx.GraphModule  # holds the bodies of `no_grad` blocks
    batch: torch.SymInt

    def shape_per_photo(self, node: fx.Node) -> tuple[int, ...] | None:
        return _shape_per_photo(node, self.batch)


class StretchRun(fx.Interpreter):
    """One run of a stretch on the given tensors."""

    def __init__(self, stretch: Stretch, tensors: dict[str, Tensor]) -> None:
        super().__init__(stretch.owner, graph=stretch.graph)
        self.extra_traceback = False
        self.tensors = tensors

    def run_node(self, n: fx.Node) -> Any:
        if n.op == "get_attr" and n.target in self.tensors:
            return self.tensors[str(n.target)]
        if n.op != "call_function":
            return super().run_node(n)
        with in_layer(layer_of(n)):
            return self.compute(n)

    def compute(self, node: fx.Node) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        plain = len(args) == 3 and set(kwargs) <= {"scale"}
        if node.target is _ATTENTION and plain and is_traced(args[0]):
            return _attention(*args, **kwargs)
        # A view that was valid when captured may not be on channels-last tensors.
        target = aten.reshape.default if node.target is aten.view.default else node.target
        return self.call_function(target, args, kwargs)


class Ops:
    """The ops that depend on the photos, in order, from the images to the features."""

    def __init__(self, backbone: nn.Module, image_shape: Sequence[int]) -> None:
        images = torch.empty(2, *image_shape)
        program = capture(backbone, (images,), ({0: torch.export.Dim.DYNAMIC},))
        self._owner = program.graph_module
        graph = program.graph
        for node in reversed(graph.nodes):
            if "aten._assert" in str(node.target):
                graph.erase_node(node)
        # By default an unused dropout stays, with all that leads to it, as in a second head.
        graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))

        own = dict(backbone.named_parameters(remove_duplicate=False))
        tensors = program.constants | own | dict(backbone.named_buffers(remove_duplicate=False))
        first_name = {id(tensor): name for name, tensor in reversed(tensors.items())}
        self._tensors: dict[fx.Node, tuple[str, Any]] = {}
        for node, spec in zip(graph.nodes, program.graph_signature.input_specs, strict=False):
            if spec.target is None:
                self.nodes: list[fx.Node] = [node]
            else:
                self._tensors[node] = first_name[id(tensors[spec.target])], tensors[spec.target]

        self._all: list[fx.Node] = list(graph.nodes)
        self._flowing = set(self.nodes)
        for node in self._all[:-1]:
            if not _is_size(node) and not self._flowing.isdisjoint(node.all_input_nodes):
                self._flowing.add(node)
                self.nodes.append(node)
        self._batch = self.nodes[0].meta["val"].shape[0]
        self.features = graph.output_node().all_input_nodes[0]

    def cut_points(self) -> list[int]:
        """The positions of the ops after which only their own result is needed."""
        position = {node: index for index, node in enumerate(self.nodes)}
        points, needed_until = [], 0
        for index, node in enumerate(self.nodes):
            if needed_until <= index and _shape_per_photo(node, self._batch) is not None:
                points.append(index)
            needed_until = max(needed_until, 0, *(position.get(user, 0) for user in node.users))
        return points

    def has_weights(self, node: fx.Node) -> bool:
        """Whether the op reads a parameter, or something made of one."""
        if node in self._tensors:
            return isinstance(self._tensors[node][1], nn.Parameter)
        return any(
            self.has_weights(source)
            for source in node.all_input_nodes
            if source not in self._flowing and not _is_size(source)
        )

    def stretch(self, start: fx.Node, end: fx.Node) -> Stretch:
        """The ops after `start` up to `end`, with whatever they need that is not a photo's."""
        graph = fx.Graph()
        tensors: dict[str, Tensor] = {}
        source = graph.placeholder("activations")
        between = self._all[self._all.index(start) + 1 : self._all.index(end) + 1]
        copies = {start: source}
        if any(aliases(user) for user in start.users if user in between):
            copies[start] = graph.call_function(aten.clone.default, (source,))

        def copy(node: fx.Node) -> fx.Node:
            if node in copies:
                return copies[node]
            if node in self._tensors:
                name, tensors[name] = self._tensors[node]
                copies[node] = graph.create_node("get_attr", name)
            elif node.target is aten.sym_size.int:  # Its tensor may lie before the cut.
                size = node.meta["val"].node.expr.subs(self._batch.node.expr, 1)
                copies[node] = graph.call_function(aten.sym_size.int, (source, 0))
                if size != 1:
                    copies[node] = graph.call_function(operator.mul, (copies[node], int(size)))
            else:
                copies[node] = graph.node_copy(node, copy)
            return copies[node]

        for node in between:
            if node in self._flowing or mutates(node):
                copy(node)
        graph.output(copies[end])
        return Stretch(graph, tensors, self._owner, self._batch)


def _shape_per_photo(node: fx.Node, batch: torch.SymInt) -> tuple[int, ...] | None:
    """None unless the result is a float tensor with one row of a fixed shape per photo."""
    value = node.meta.get("val")
    if not isinstance(value, Tensor) or not value.is_floating_point() or value.ndim == 0:
        return None
    rows, *shape = value.shape
    per_photo = str(rows) == str(batch) and all(isinstance(size, int) for size in shape)
    return tuple(shape) if per_photo else None


def _is_size(node: fx.Node) -> bool:
    return node.target is aten.sym_size.int


def mutates(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def aliases(node: fx.Node) -> bool:
    """Whether the node's result may share its memory with another tensor."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return True
    dropouts = (aten.dropout.default, aten.feature_dropout.default)  # Switched off, they do.
    return node.target in dropouts or any(r.alias_info for r in node.target._schema.returns)


def _attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """torch.onnx's own form transposes the keys through shapes that it computes at run time."""
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return ((query * scale) @ key.transpose(-2, -1)).softmax(-1) @ value
