"""Line a state dict up with an architecture, strictly."""

import re
from dataclasses import dataclass

from torch import Tensor

from gap_edge.importers.contents import StateDict
from gap_edge.importers.heads import SavedHead
from gap_edge.importers.outline import outline
from gap_edge.models.architectures import AUXILIARY_HEADS, Architecture

# Step counters and profilers' tallies, which take no part in what a model computes.
_COUNTERS = ("num_batches_tracked", "n_averaged", "total_ops", "total_params")
_TRAINING_AID = re.compile(r"loss|criteri|metric|acc|confusion|(class|pos)_?weight", re.IGNORECASE)


@dataclass(frozen=True)
class Match:
    """How a state dict's tensors fill an architecture. It fits if there are no faults."""

    architecture: Architecture
    body: StateDict
    head_site: str
    head: SavedHead | None
    ignored: list[str]
    missing: list[str]
    unexpected: list[str]
    misshapen: list[str]

    @property
    def faults(self) -> int:
        return len(self.missing) + len(self.unexpected) + len(self.misshapen)

    def explain(self) -> str:
        kinds = {"lacks": self.missing, "also has": self.unexpected, "has": self.misshapen}
        return "; ".join(f"it {verb} {some(keys)}" for verb, keys in kinds.items() if keys)


def match(architecture: Architecture, tensors: StateDict) -> Match:
    """The best match, wherever in a wrapper the model lies and whatever head it was given."""
    tensors = {key: tensor for key, tensor in tensors.items() if not key.endswith(_COUNTERS)}
    expected = outline(architecture)
    first = next(iter(expected.shapes))
    prefixes = [key.removesuffix(first) for key in tensors if f".{key}".endswith(f".{first}")]
    matches = (
        _match_at(architecture, tensors, prefix, site)
        for prefix in sorted(prefixes, key=len)[:4] or [""]
        for site in expected.head_sites
    )
    return min(matches, key=lambda candidate: candidate.faults)


def some(keys: list[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1} more"


def _match_at(architecture: Architecture, tensors: StateDict, prefix: str, site: str) -> Match:
    expected = outline(architecture)
    shapes = {
        key: shape
        for key, shape in expected.shapes.items()
        if not key.startswith(f"{site}.") and not key.endswith(_COUNTERS)
    }
    body = {key: tensors[prefix + key] for key in shapes if prefix + key in tensors}
    placed = {prefix + key for key in body}
    ignored = [key for key in tensors if key not in placed and _is_aid(key, prefix, tensors[key])]
    rest = {key: tensors[key] for key in tensors if key not in placed and key not in ignored}

    # A wrapper may keep the head beside a backbone that has none.
    in_place = {key: tensor for key, tensor in rest.items() if key.startswith(f"{prefix}{site}.")}
    head_tensors = in_place or (rest if _one_module(rest) else {})
    head = SavedHead.parse(head_tensors, expected.head_sites[site])
    missing = [key for key in shapes if key not in body]
    if head is None:
        missing.append(f"a head of linear layers on {expected.head_sites[site]} features ({site})")
    return Match(
        architecture,
        body,
        site,
        head,
        ignored,
        missing,
        unexpected=[key for key in rest if key not in (head_tensors if head else in_place)],
        misshapen=[
            f"{key} of shape {tuple(tensor.shape)} instead of {shapes[key]}"
            for key, tensor in body.items()
            if tensor.shape != shapes[key]
        ],
    )


def _is_aid(key: str, prefix: str, tensor: Tensor) -> bool:
    """Whether a tensor serves training alone. Any other may change the model's answers."""
    if key.removeprefix(prefix).startswith(AUXILIARY_HEADS):
        return True
    if key.endswith("weight") and tensor.ndim > 1:
        return False  # a layer, such as the "metric_fc" that is the real head
    owner = key.removeprefix(prefix).partition(".")[0]
    return _TRAINING_AID.search(owner) is not None or (tensor.ndim == 0 and "." not in key)


def _one_module(tensors: StateDict) -> bool:
    """One layer or one Sequential, so that no unknown `forward` joins its parts."""
    return len({re.sub(r"(\.\d+)?\.[^.]+$", "", key) for key in tensors}) == 1
