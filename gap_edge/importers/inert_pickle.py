"""A `pickle_module` for torch.load that rebuilds tensors and imports nothing.

`weights_only=True` refuses a whole file for one argparse.Namespace, NumPy scalar or path beside
the weights. Here, every class and function that a file names is replaced by an inert stand-in.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, BinaryIO

import torch

_BUILDERS: dict[tuple[str, str], Callable[..., object]] = {
    ("collections", "OrderedDict"): lambda *items: OrderedDict(*items),
    ("torch._utils", "_rebuild_tensor"): torch._utils._rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v2"): lambda *args: torch._utils._rebuild_tensor(*args[:4]),
    ("torch._utils", "_rebuild_parameter"): lambda data, *_: data,
    ("torch._utils", "_rebuild_parameter_with_state"): lambda data, *_: data,
}


class Inert(dict[object, object]):
    """Stands for an object of any class. It keeps the items and attributes, and does nothing."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def __call__(self, *args: object, **kwargs: object) -> "Inert":
        return Inert()

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.update(state)

    def _discard(self, item: object) -> None:
        pass

    append = extend = add = _discard


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Each answer is a new object, since a pickle can set attributes on what it is given.
        if builder := _BUILDERS.get((module, name)):
            return lambda *args: builder(*args)
        return type("Inert", (Inert,), {})

    def load(self) -> Any:
        # Old files also store the source code of modules this way, which PyTorch would act on.
        if storage := getattr(self, "persistent_load", None):
            self.persistent_load = lambda key: (  # type: ignore[method-assign]
                storage(key) if key[0] == "storage" else self.find_class("", "")
            )
        return super().load()


def load(file: BinaryIO, **options: Any) -> Any:
    return Unpickler(file, **options).load()
