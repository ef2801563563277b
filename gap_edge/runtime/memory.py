"""Fit a run into a memory limit."""

from dataclasses import dataclass

from gap_edge.bundle.manifest import Manifest
from gap_edge.runtime.plan import Plan
from gap_edge.runtime.settings import DEFAULT_BATCH_SIZE, Settings


@dataclass(frozen=True)
class Fit:
    batch_size: int
    decode_budget: int | None


def fit(manifest: Manifest, plan: Plan, settings: Settings, photos: int) -> Fit:
    return Fit(settings.batch_size or DEFAULT_BATCH_SIZE, None)
