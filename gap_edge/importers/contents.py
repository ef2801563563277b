"""Find the model's own weights among all else that a training script saves."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers.reading import SAVE_AGAIN
from gap_edge.userfiles.classes import CLASS_KEYS, class_names

StateDict = dict[str, Tensor]

_MAX_DEPTH = 4
_WRAPPERS = {"module", "_orig_mod", "_forward_module", "_checkpoint_wrapped_module"}
_USUAL_WORDS = {"", "state", "dict", "model", "net", "network", "weights", "params", "student"}
_COPY_WORDS = {"ema", "swa", "avg", "averaged", "shadow", "teacher"}
_ARCH_KEYS = ("arch", "architecture", "model_name", "model", "backbone")


def own_weights(checkpoint: object) -> tuple[StateDict, list[str]]:
    """The model's state dict, less its wrappers' names, and notes on what was left aside."""
    found: dict[str, StateDict] = {}
    for place, mapping in _mappings(checkpoint):
        tensors = {
            _unwrap(key): value
            for key, value in mapping.items()
            if isinstance(key, str) and isinstance(value, Tensor)
        }
        found |= {
            name: part for name, part in _split_copies(place, tensors).items() if _has_layers(part)
        }
    if not found:
        if any("_modules" in mapping for _, mapping in _mappings(checkpoint)):
            raise CheckpointError(
                "The checkpoint is a whole pickled model, and loading that would run its code. "
                + SAVE_AGAIN
            )
        raise CheckpointError(f"The checkpoint holds no model weights. {SAVE_AGAIN}")
    chosen = _choose(found)
    others = ", ".join(repr(place) for place in found if place != chosen)
    where = f"the weights under {chosen!r}" if chosen else "the model's own weights"
    if others:
        return found[chosen], [f"Using {where}, not those under {others}."]
    return found[chosen], [f"Using {where}, the only ones there."] if _is_copy(chosen) else []


def stated_architectures(checkpoint: object) -> list[str]:
    """What the saved arguments or hyperparameters call the model."""
    values = (mapping.get(key) for _, mapping in _mappings(checkpoint) for key in _ARCH_KEYS)
    return list(dict.fromkeys(value for value in values if isinstance(value, str)))


def stated_classes(checkpoint: object, count: int) -> list[str] | None:
    """The class names saved beside the weights, if there is one for each output."""
    for _, mapping in _mappings(checkpoint):
        for key in CLASS_KEYS:
            try:
                names = class_names(mapping.get(key))
            except InputError:
                continue
            if len(names) == count:
                return names
    return None


def _mappings(checkpoint: object) -> Iterator[tuple[str, Mapping[Any, object]]]:
    """Each mapping with its dotted place, outermost first. Pickled modules are not entered."""
    level: list[tuple[str, object]] = [("", checkpoint)]
    seen = set()
    for _ in range(_MAX_DEPTH):
        below: list[tuple[str, object]] = []
        for place, value in level:
            if id(value) in seen or not isinstance(value, Mapping | list | tuple):
                continue
            seen.add(id(value))
            if isinstance(value, Mapping):
                yield place, value
                if "_modules" in value:
                    continue
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            below += [(f"{place}.{key}".lstrip("."), item) for key, item in items]
        level = below


def _unwrap(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _split_copies(place: str, tensors: StateDict) -> dict[str, StateDict]:
    """Lightning modules keep an EMA or a teacher in the same state dict as the model."""
    children: dict[str, StateDict] = defaultdict(dict)
    for key, tensor in tensors.items():
        children[key.partition(".")[0]][key] = tensor
    parts: dict[str, StateDict] = defaultdict(dict)
    for child, own in children.items():
        is_model = _is_copy(child) and len(own) > len(tensors) / 5
        parts[f"{place}.{child}".lstrip(".") if is_model else place] |= own
    return parts


def _has_layers(tensors: StateDict) -> bool:
    return any(key.endswith("weight") and tensor.ndim > 1 for key, tensor in tensors.items())


def _choose(found: Mapping[str, StateDict]) -> str:
    # An average lags far behind after a short fine-tune, so the model itself is the safe choice.
    places = [place for place in found if not _is_copy(place)] or list(found)
    places = [place for place in places if _words(place) <= _USUAL_WORDS] or places
    if not all(_same(found[places[0]], found[place]) for place in places[1:]):
        raise CheckpointError(
            f"The checkpoint holds different weights under {', '.join(map(repr, places))}. Save "
            "the classifier's state dict alone, with torch.save(model.state_dict(), 'weights.pt')."
        )
    return places[0]


def _same(first: StateDict, second: StateDict) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def _is_copy(place: str) -> bool:
    return bool(_words(place) & _COPY_WORDS)


def _words(place: str) -> set[str]:
    return set(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", place).lower()))
