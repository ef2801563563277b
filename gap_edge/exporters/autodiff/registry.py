"""The table of gradient rules.

A rule is `rule(g, op, dy)`. It writes, with the builder `g`, the loss's gradient for each input of
`op`, given the gradient `dy` for its output. It returns them in the inputs' order; one alone needs
no tuple. Those that nothing needs are pruned afterwards. A needed one that is None or missing
refuses the model, which is how a rule declines a variant of its op.
"""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from gap_edge.errors import ExportError

Gradients = ir.Value | Sequence[ir.Value | None] | None
Rule = Callable[..., Gradients]

RULES: dict[str, Rule] = {}


class NoGradientRule(ExportError):
    """The loss depends on a weight through an op that cannot be differentiated."""

    def __init__(self, op: str, layer: str) -> None:
        super().__init__(op, layer)
        self.op = op
        self.layer = layer

    def __str__(self) -> str:
        place = f" in layer {self.layer}" if self.layer else ""
        return (
            f"There is no gradient rule for the {self.op} op{place}. "
            "Choose a depth that leaves it frozen, or replace that layer."
        )


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    """Register a function as the gradient rule of these ops."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register
