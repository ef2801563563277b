"""What release 78bfd1f wrote still opens, and what its manual shows still works."""

import importlib
import inspect
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import gap_edge
from gap_edge.cli import main
from gap_edge.exporters import api
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.folder.verified import read_model
from tests.pinned.support import EXPECTED, FIRST, PHOTOS, copy_first, labels
from tests.runtime.support import flip, graphs_remembered, overwrite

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
    with graphs_remembered():
        yield copy_first(tmp_path / "device")


def settings(device, **changes):
    return gap_edge.Settings(threads=1, cache_dir=device / "cache", **changes)


def adapt(device, out="adapted", images=(), **changes):
    return gap_edge.adapt(images, device / "model.gap", device / out, settings(device, **changes))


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
    record = adapt(device)
    assert (record.outcome, record.images) == ("kept-previous", EXPECTED["frames"])
    now = folder.read_predictions()
    assert (now.before.labels, now.after.labels) == (then.before.labels, then.after.labels)
    assert labels(folder.path) == EXPECTED["adapted"]


def test_a_killed_migration_loses_no_frame_and_a_finished_one_leaves_no_database(
    device, monkeypatch
):
    def frames():
        return list(device.glob("cache/gap-edge-frames-1/*/*/*"))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", Mock(side_effect=[None] * 21 + [KeyboardInterrupt]))
        adapt(device)
    assert 0 < len(frames()) < EXPECTED["frames"]
    gap_edge.adapt(PHOTOS, device / "model.gap", device / "another", settings(device, epochs=1))
    assert len(frames()) == EXPECTED["frames"]
    assert not (device / "cache" / "gap-edge-cache-1").exists()


def test_what_a_damaged_database_still_holds_is_carried_over_with_a_word(device):
    database = device / "cache" / "gap-edge-cache-1" / "activations.db"
    with closing(sqlite3.connect(database)) as opened:
        (last,) = opened.execute("SELECT data FROM activations ORDER BY arrival DESC").fetchone()
    overwrite(database, database.read_bytes().index(last) // 8192 * 8192, b"\xff" * 512)
    record = adapt(device)
    assert 16 < record.images < EXPECTED["frames"]
    assert "may have been lost" in str(record.notes)


@pytest.mark.parametrize("harm", [b"\xff" * 4096, bytes(4096), b"\x01"], ids=["ff", "00", "byte"])
def test_a_model_with_no_checksum_of_its_own_is_held_to_its_record(device, harm):
    overwrite(device / "adapted" / "model.onnx", 0.5, harm)
    good = read_model(device / "adapted")
    assert (good.path.name, "damaged" in good.warning) == ("previous.onnx", True)
    assert not gap_edge.rollback(device / "adapted").adapted
    assert labels(device / "adapted") == EXPECTED["shipped"]


def test_a_folder_that_the_first_release_rolled_back_is_not_taken_for_damaged(device):
    (device / "adapted" / "previous.onnx").replace(device / "adapted" / "model.onnx")
    status = gap_edge.status(device / "adapted")
    assert (status.weights, status.warning, status.held) == ("shipped", None, False)
    overwrite(device / "adapted" / "model.onnx", 0.5, b"\xff" * 64)
    with pytest.raises(gap_edge.GapEdgeError, match="damaged"):
        gap_edge.status(device / "adapted")


def test_after_a_run_both_old_models_are_checked_and_the_one_in_use_has_a_spare(device):
    in_use = adapt(device, epochs=1).model_sha256
    assert in_use == read_model(FIRST / "adapted").sha256
    for name in ("model.onnx", "previous.onnx"):
        flip(device / "adapted" / name)
    status = gap_edge.status(device / "adapted")
    assert (status.model_sha256, status.can_roll_back, len(status.history)) == (in_use, False, 2)


@pytest.mark.parametrize("over_ours", [False, True])
def test_another_hosts_model_and_record_are_a_folder(device, over_ours):
    if over_ours:
        adapt(device, "theirs", PHOTOS, method="gap", epochs=1)
    (device / "theirs").mkdir(exist_ok=True)
    for name in ("model.onnx", "run.json"):
        shutil.copy(device / "adapted" / name, device / "theirs")
    assert gap_edge.status(device / "theirs").warning is None
    assert adapt(device, "theirs", PHOTOS, epochs=1).outcome == "kept-previous"
    flip(device / "theirs" / "model.onnx")
    assert read_model(device / "theirs").sha256 == read_model(device / "adapted").sha256


def test_another_hosts_damaged_model_is_refused_and_then_replaced(device):
    for name in (".gap-edge", "previous.onnx"):
        (device / "adapted" / name).unlink()
    flip(device / "adapted" / "model.onnx")
    with pytest.raises(gap_edge.GapEdgeError, match="damaged"):
        gap_edge.Classifier(device / "adapted")
    assert "no undamaged model" in str(adapt(device, epochs=1).notes)
    assert labels(device / "adapted") == EXPECTED["shipped"]


def test_the_first_method_says_to_export_again_and_on_four_classes_needs_labels(device):
    record = adapt(device, "new", PHOTOS[:64])
    assert (record.outcome, record.reason_code) == ("kept-source", "export-again")
    assert "Export it again" in str(record.notes)
    for index, label in list(enumerate(EXPECTED["truth"]))[64:]:
        folder = device / "check" / ("_other" if index == 64 else label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PHOTOS[index]).save(folder / f"{index}.png")
    record = adapt(device, "new", PHOTOS[:64], check=device / "check")
    assert (record.outcome, "Export it again" in str(record.notes)) == ("adapted", True)
    assert labels(device / "new") == EXPECTED["adapted"]
    assert adapt(device, "published", PHOTOS, method="gap", epochs=1).notes == []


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
