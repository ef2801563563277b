"""A small made-up transformer in a folder stands in for the witness, so nothing is downloaded."""

import json
import shutil

import numpy as np
import onnx
import pytest
import timm
import torch
from click.testing import CliRunner
from PIL import Image
from timm.models import save_for_hf
from torch import nn

from gap_edge import Preprocessing, Settings, adapt
from gap_edge.bundle.reader import Bundle, prefix_chain
from gap_edge.cli import main
from gap_edge.errors import InputError
from gap_edge.exporters import assembly
from gap_edge.exporters.api import export_checkpoint, export_model
from gap_edge.exporters.frozen import pieces
from gap_edge.method.gap import gap
from gap_edge.models.witness import WitnessEncoder
from gap_edge.photos import find_by_label, find_photos, load
from gap_edge.runtime import memory
from gap_edge.runtime.roll.encoder import Encoder
from gap_edge.training.source import train
from gap_edge.training.witness import hear

CLASSES = ["dark", "light"]
SIZE = Preprocessing(size=(48, 48), fit="stretch")
TINY = {"embed_dim": 48, "depth": 2, "num_heads": 2, "patch_size": 4, "img_size": 32}


def save_witness(folder, seed):
    torch.manual_seed(seed)
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **TINY)
    save_for_hf(network, folder, model_args=TINY, safe_serialization=True)
    (folder / "LICENSE").write_text("Use it as you like.")
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("witness"), np.random.default_rng(0)
    for index in range(60):
        path = folder / "source" / CLASSES[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 120, (6, 6, 3)) + 130 * (index % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    save_witness(folder / "witness", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gap_edge.training.replicator.STEPS", 2)
        patch.setattr(pieces, "LEAST_BYTES", 0)
        yield folder


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 8, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2)),
    )


@pytest.fixture(scope="module")
def exported(files):
    model = small_model()
    model[-1].weight.data *= 0
    model[-1].weight.data[0] = 0.01
    model[-1].bias.data = torch.tensor([1.0, 0])  # It calls everything dark.
    given = {"source_images": files / "source", "witness": files / "witness"}
    return export_model(model, CLASSES, SIZE, files / "model.gap", **given)


def test_the_bundle_holds_the_witness_and_its_licence_and_the_model_does_not(files, exported):
    assert "100.0% right" in exported.witness
    with Bundle(files / "model.gap") as bundle:
        told, graphs = bundle.manifest.witness, bundle.manifest.graphs
        assert (told.name, told.source_accuracy) == ("witness", 1)
        assert b"Use it as you like." in bundle.read(told.notice)
        ops = {
            name: {
                node.op_type
                for node in onnx.load_from_string(b"".join(bundle.graph(name))).graph.node
            }
            for name in ("prefix", "model")
        }
        assert not [name for name in graphs["model"].constants if name.startswith("witness.")]
    assert "MatMulInteger" in ops["prefix"] - ops["model"]


def test_a_row_ends_in_the_witness_s_feature_also_when_made_in_pieces(files, exported):
    photos = find_photos(files / "source")[:3]
    with Bundle(files / "model.gap") as bundle:
        assert len(prefix_chain(bundle.manifest)) > 1
        rows = np.concatenate(list(Encoder(bundle, 1).encode(photos)))
    images = torch.from_numpy(np.stack([load(photo, SIZE) for photo in photos]))
    expected = WitnessEncoder(str(files / "witness"), SIZE)(images).numpy()
    assert (rows[:, -96:] * expected).sum(1).min() > 0.99


def test_a_memory_limit_counts_the_witness_s_int8_weights_as_they_are(files, exported):
    with Bundle(files / "model.gap") as bundle:
        manifest = bundle.manifest
    rounded = {name: it for name, it in manifest.tensors.items() if it.dtype == "int8"}
    assert rounded
    assert all(memory._loaded_bytes(manifest, name) == it.nbytes for name, it in rounded.items())


def test_a_model_that_knows_nothing_learns_from_the_witness(files, exported, tmp_path):
    roll = shutil.copytree(files / "source", tmp_path / "roll")
    settings = Settings(threads=1, epochs=2, check=files / "source")
    record = adapt(roll, files / "model.gap", tmp_path / "out", settings)
    assert (record.outcome, record.changed_share) == ("adapted", 0.5)


@pytest.mark.parametrize(
    "given",
    [
        Preprocessing(size=(48, 48), channels="bgr", mean=(0, 0.1, 0.2), std=(1 / 255,) * 3),
        Preprocessing(size=(48, 48), channels="grey", mean=(0.5,), std=(0.5,)),
    ],
)
def test_the_witness_sees_the_same_picture_under_any_normalisation(files, given):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    picture = Image.fromarray(pixels).convert("L" if given.channels == "grey" else "RGB")
    seen = [
        WitnessEncoder(str(files / "witness"), each)(
            torch.tensor(each.apply(picture.convert("RGB")))[None]
        )
        for each in (given, SIZE)
    ]
    torch.testing.assert_close(*seen, atol=1e-4, rtol=0)


def test_a_checkpoint_keeps_the_head_and_export_insists_on_its_encoder(
    files, tmp_path, monkeypatch
):
    monkeypatch.setattr(assembly, "recipes", lambda source: {"gap": gap(source)})
    checkpoint, out = tmp_path / "src.pt", tmp_path / "model.gap"
    train(files / "source", "dtn", epochs=1, witness=files / "witness").checkpoint.save(checkpoint)
    with pytest.raises(InputError, match="not the witness that the checkpoint was trained with"):
        export_checkpoint(checkpoint, out, witness=save_witness(tmp_path / "other", 1))
    moved = shutil.copytree(files / "witness", tmp_path / "moved")
    options = ["--checkpoint", checkpoint, "--out", out, "--depth", "bottleneck", "--json"]
    ran = CliRunner().invoke(main, ["export", *map(str, options), "--witness", str(moved)])
    assert json.loads(ran.stdout)["witness"]["name"] == "moved"


@pytest.mark.parametrize(
    ("choice", "side", "kept", "reason"),
    [
        (" None", 48, 30, "--witness none was given"),
        (None, 32, 30, "under 48 pixels"),
        (None, 48, 0, "--source-images"),
        (None, 48, 2, "at least 3"),
    ],
)
def test_it_says_why_there_is_no_witness(files, choice, side, kept, reason):
    images = {
        k: paths[:kept] for k, paths in find_by_label(files / "source", CLASSES).items() if kept
    }
    hearing = hear(choice, images, 2, Preprocessing(size=(side, side)))
    assert hearing.witness is None and reason in hearing.account


def test_a_witness_that_cannot_tell_the_classes_apart_is_left_out(files):
    photos = find_photos(files / "source" / "dark")
    hearing = hear(files / "witness", {0: photos, 1: photos}, 2, SIZE)
    assert hearing.witness is None and "gets only" in hearing.account


def test_a_witness_that_cannot_be_had_names_the_way_out(files, tmp_path):
    given = {"source_images": files / "source", "witness": tmp_path}
    with pytest.raises(InputError, match=r"could not be had.*--witness none"):
        export_model(small_model(), CLASSES, SIZE, tmp_path / "model.gap", **given)
    with pytest.raises(InputError, match="Add --source-images"):
        export_model(
            small_model(), CLASSES, SIZE, tmp_path / "model.gap", witness=files / "witness"
        )
