"""Evaluate what does not depend on an input, and store each constant once."""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer


def fold_constants(model: ir.Model) -> None:
    """Also settles CastLike, If and the parts of a Shape that are static."""
    optimizer.fold_constants(model, onnx_shape_inference=True)


def lift_constants(model: ir.Model) -> None:
    """Leave no Constant node, so that every later pass finds constants in one form."""
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.DeduplicateInitializersPass()(model)
