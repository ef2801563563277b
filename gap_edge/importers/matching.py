"""Line a state dict up with an architecture, strictly."""

import re
from dataclasses import dataclass

from gap_edge.importers.contents import StateDict, some, training_aids
from gap_edge.importers.heads import SavedHead
from gap_edge.importers.outline import Variant, outline
from gap_edge.models.architectures import AUXILIARY_HEADS, Architecture


@dataclass(frozen=True)
class Match:
    """How a state dict's tensors fill an architecture. It fits if there are no faults."""

    architecture: Architecture
    variant: Variant
    prefix: str
    channels: int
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


def match(architecture: Architecture, variant: Variant, tensors: StateDict) -> Match:
    """The best match, wherever in a wrapper the model lies and whatever head it was given."""
    expected = outline(architecture, variant)
    first = next(iter(expected.shapes))
    prefixes = [key.removesuffix(first) for key in tensors if f".{key}".endswith(f".{first}")]
    matches = (
        _match_at(architecture, variant, tensors, prefix, site)
        for prefix in sorted(prefixes, key=len)[:4] or [""]
        for site in expected.head_sites
    )
    return min(matches, key=lambda candidate: candidate.faults)


def _match_at(
    architecture: Architecture, variant: Variant, tensors: StateDict, prefix: str, site: str
) -> Match:
    expected = outline(architecture, variant)
    shapes = {
        key: shape for key, shape in expected.shapes.items() if not key.startswith(f"{site}.")
    }
    body = {key: tensors[prefix + key] for key in shapes if prefix + key in tensors}
    first, channels = f"{expected.first_convolution}.weight", 3
    if first in body and body[first].ndim == 4:
        channels = body[first].shape[1]
        shapes[first] = (shapes[first][0], channels, *shapes[first][2:])
    placed = {prefix + key for key in body}
    rest = {key: tensor for key, tensor in tensors.items() if key not in placed}
    ignored = [key for key in rest if key.removeprefix(prefix).startswith(AUXILIARY_HEADS)]
    ignored += training_aids(rest, prefix)
    rest = {key: tensor for key, tensor in rest.items() if key not in ignored}

    # A wrapper may keep the head beside a backbone that has none.
    in_place = {key: tensor for key, tensor in rest.items() if key.startswith(f"{prefix}{site}.")}
    head_tensors = in_place or (rest if _one_module(rest) else {})
    head = SavedHead.parse(head_tensors, expected.head_sites[site])
    missing = [key for key in shapes if key not in body]
    if head is None:
        missing.append(f"a head of linear layers on {expected.head_sites[site]} features ({site})")
    return Match(
        architecture,
        variant,
        prefix,
        channels,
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


def _one_module(tensors: StateDict) -> bool:
    """One layer or one Sequential, so that no unknown `forward` joins its parts."""
    return len({re.sub(r"(\.\d+)?\.[^.]+$", "", key) for key in tensors}) == 1
