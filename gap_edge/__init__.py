"""Adapt an image classifier to a device's own camera, on the device, from unlabeled photos."""

import os

# ONNX Runtime reads this once, as it loads, and otherwise uploads telemetry.
if os.environ.get("ORT_DISABLE_TELEMETRY") != "0":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from gap_edge.errors import GapEdgeError
from gap_edge.photos import Preprocessing
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import Progress
from gap_edge.runtime.adaptation import Adaptation, adapt
from gap_edge.runtime.folder.labels import Label, labels, withdraw_labels
from gap_edge.runtime.folder.record import Record
from gap_edge.runtime.folder.status import Status, status
from gap_edge.runtime.folder.undo import rollback
from gap_edge.runtime.inference.classifier import Classifier, Prediction
from gap_edge.runtime.inference.evaluation import AtThreshold, Evaluation, evaluate
from gap_edge.runtime.roll.places import clear_cache
from gap_edge.runtime.settings import Settings

__all__ = [
    "Adaptation",
    "AtThreshold",
    "Classifier",
    "Evaluation",
    "GapEdgeError",
    "Label",
    "Prediction",
    "Preprocessing",
    "Progress",
    "Record",
    "Settings",
    "Skipped",
    "Status",
    "adapt",
    "clear_cache",
    "evaluate",
    "labels",
    "rollback",
    "status",
    "withdraw_labels",
]
