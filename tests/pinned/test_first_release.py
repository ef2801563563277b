"""What release 78bfd1f wrote still opens, and what its manual shows still works."""

import importlib
import inspect

import numpy as np
import pytest
import torch
from PIL import Image

import gap_edge
from gap_edge.cli import main
from gap_edge.exporters import api
from gap_edge.runtime.folder.output import OutputFolder
from tests.pinned.support import EXPECTED, FIRST, PHOTOS, copy_first, labels

NAMES = {
    "gap_edge:adapt": "images bundle out settings max_seconds on_progress cancel",
    "gap_edge:Adaptation": "bundle out settings",
    "gap_edge:Adaptation.add": "photos",
    "gap_edge:Adaptation.run": "images max_steps max_seconds on_progress cancel",
    "gap_edge:Adaptation.close": "",
    "gap_edge:Classifier": "model threads",
    "gap_edge:Classifier.predict": "photo",
    "gap_edge:Classifier.predict_many": "photos",
    "gap_edge:Classifier.refresh": "",
    "gap_edge:Prediction.top": "count",
    "gap_edge:Preprocessing": "size resize fit interpolation mean std channels",
    "gap_edge:Progress": "phase fraction seconds_left",
    "gap_edge:Record": "outcome reason_code reason images skipped notes bundle_sha256 "
    "model_sha256 class_mix changed_share seconds curves",
    "gap_edge:Settings": "method prior check batch_size epochs seed threads memory_limit "
    "max_images cache_dir cache_limit save_every",
    "gap_edge:Skipped": "path reason",
    "gap_edge:evaluate": "images model",
    "gap_edge:rollback": "model",
    "gap_edge:clear_cache": "cache_dir",
    "gap_edge.photos:load": "photo preprocessing",
    "gap_edge.report:write_report": "model out labelled bundle embed_photos",
    "gap_edge.exporters.api:export_model": "model classes preprocessing out source_images depth "
    "crop_and_flip engine",
    "gap_edge.exporters.api:export_checkpoint": "checkpoint out arch classes preprocess "
    "source_images depth crop_and_flip engine",
}
ERRORS = "Input Photo Checkpoint Export Bundle Storage Busy MissingDependency"
OPTIONS = {
    "demo": "out",
    "train": "images out arch depth epochs target-images distill seed json",
    "export": "checkpoint out depth crop-and-flip engine arch classes preprocess source-images "
    "json",
    "adapt": "images bundle out method prior check batch-size epochs seed threads memory-limit "
    "max-seconds max-images cache-dir cache-limit json",
    "predict": "images model top-k json",
    "evaluate": "images model json",
    "inspect": "time json",
    "report": "model out embed-photos labelled bundle json",
    "rollback": "model json",
    "clear-cache": "cache-dir json",
    "conformance": "bundle out json",
}


@pytest.fixture
def device(tmp_path):
    return copy_first(tmp_path / "device")


def test_the_checkpoint_reaches_the_exporter_as_the_same_model(monkeypatch, tmp_path):
    class Reached(Exception):
        pass

    def stop(parts, *_, **__):
        raise Reached(parts)

    monkeypatch.setattr(api, "assemble", stop)
    with pytest.raises(Reached) as reached:
        api.export_checkpoint(FIRST / "src.pt", tmp_path / "model.gap")
    (parts,) = reached.value.args
    images = np.stack([parts.preprocessing.apply(Image.fromarray(photo)) for photo in PHOTOS])
    best = parts.logits(torch.from_numpy(images)).argmax(1)
    assert "".join(parts.classes[index] for index in best) == EXPECTED["shipped"]


def test_the_bundle_and_the_adapted_folder_give_the_same_labels(device):
    assert labels(device / "model.gap") == EXPECTED["shipped"] != EXPECTED["adapted"]
    assert labels(device / "adapted") == EXPECTED["adapted"]
    folder = OutputFolder(device / "adapted")
    assert folder.read_record().model_sha256 == folder.in_use().sha256
    assert not gap_edge.rollback(device / "adapted").adapted
    assert labels(device / "adapted") == EXPECTED["shipped"]


def test_the_added_frames_are_learned_as_they_were_then(device):
    folder = OutputFolder(device / "adapted")
    then = folder.read_predictions()
    settings = gap_edge.Settings(threads=1, cache_dir=device / "cache")
    record = gap_edge.adapt((), device / "model.gap", folder.path, settings)
    assert (record.outcome, record.images) == ("kept-previous", EXPECTED["frames"])
    now = folder.read_predictions()
    assert (now.before.labels, now.after.labels) == (then.before.labels, then.after.labels)
    assert labels(folder.path) == EXPECTED["adapted"]


@pytest.mark.parametrize("name", NAMES)
def test_each_name_in_the_manual_takes_the_same_arguments(name):
    module, path = name.split(":")
    found = importlib.import_module(module)
    for part in path.split("."):
        found = getattr(found, part)
    assert set(NAMES[name].split()) <= set(inspect.signature(found).parameters)


def test_the_errors_and_the_options_in_the_manual_are_there():
    for name in ERRORS.split():
        assert issubclass(getattr(gap_edge.errors, f"{name}Error"), gap_edge.GapEdgeError)
    for command, options in OPTIONS.items():
        taken = {flag for option in main.commands[command].params for flag in option.opts}
        assert {f"--{option}" for option in options.split()} <= taken, command
