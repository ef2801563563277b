"""The kit must pass a correct host and fail one with any of the usual mistakes."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from gap_edge.bundle.reader import Bundle
from gap_edge.cli import main
from gap_edge.conformance import write_kit
from gap_edge.errors import InputError
from gap_edge.interpreter import draws
from gap_edge.interpreter.engines import open_engine
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.interpreter.schedule import Visit
from gap_edge.photos import load, preprocessing
from gap_edge.runtime.folder.contribution import read_contribution
from gap_edge.runtime.folder.model_file import read_weights
from gap_edge.runtime.folder.verified import verify


@pytest.fixture(scope="module")
def kit(digits, tmp_path_factory):
    return kit_of(digits / "model.gap", tmp_path_factory.mktemp("kit"))


def kit_of(bundle, folder):
    arguments = ["conformance", "--bundle", bundle, "--out", folder, "--json"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert json.loads(result.stdout)["out"] == str(folder)
    return folder


def index_of(kit):
    return json.loads((kit / "kit.json").read_bytes())


def matches(tensor, expected):
    if (tensor.dtype.name, list(tensor.shape)) != (expected["dtype"], expected["shape"]):
        return False
    ours, theirs = tensor.ravel()[:: expected["stride"]], np.array(expected["values"], float)
    finite = np.isfinite(theirs)
    error = np.linalg.norm(ours[finite] - theirs[finite])
    return np.array_equal(np.isfinite(ours), finite) and error <= expected["tolerance"]


def failures(kit, runs=None, bundle=None):
    """Follows the kit's runs from its files alone, and yields each tensor that is off."""
    index = index_of(kit)
    with Bundle(kit / (bundle or index["bundle"])) as bundle:
        manifest, engine = bundle.manifest, open_engine(bundle, 1)
        row = np.dtype((manifest.activation.dtype, manifest.activation.shape))
        roll, check = (np.fromfile(kit / index[name], row) for name in ("roll", "check"))
        previous = partial(read_weights, verify(kit / index["adapted_model"]).file, bundle)
        for run in runs or index["runs"]:
            method, size = manifest.methods[run["method"]], run["batch_size"]
            told = [run[key] and np.array(run[key]) for key in ("prior", "check_labels")]
            checked = check[: len(run["check_labels"] or ())]
            loop = Loop(
                method,
                manifest.draws,
                bundle,
                engine,
                roll,
                size,
                check=checked,
                read_previous=previous,
            )
            labels = run["labels"] and np.array(run["labels"])
            state = initial_state(run["seed"], *told, run["in_use"] is not None, labels)
            for visit, tensors in enumerate(run["visits"]):
                while state.visit <= visit and not loop.finished(state):
                    loop.advance(state)
                for name, expected in tensors.items():
                    if name not in state.tensors or not matches(state.tensors[name], expected):
                        yield run["method"], visit, name


def photos_off(kit):
    with Bundle(kit / "model.gap") as bundle:
        settings = bundle.manifest.preprocessing
    for photo in index_of(kit)["photos"]:
        expected = np.fromfile(kit / photo["image"], np.float32).reshape(settings.shape)
        errors = np.abs(load(kit / photo["file"], settings) - expected).mean((1, 2))
        if np.mean(errors * settings.std) * 255 > photo["tolerance"]:
            yield photo["file"]


def test_a_correct_host_passes(kit):
    assert list(failures(kit)) == []
    assert list(photos_off(kit)) == []


def test_the_labelled_run_fails_a_host_that_drops_any_kind_of_label(kit):
    run = index_of(kit)["labelled_run"]
    assert not next(failures(kit, [run]), None)
    # The first visit also lists the labels themselves, and the graphs must tell without that.
    run["visits"][0] = {}
    for labels in (None, [-1, *run["labels"][1:]], run["labels"][::-1]):
        assert next(failures(kit, [run | {"labels": labels}]), None)


def test_the_fleets_run_needs_its_bundle_and_the_exported_ones_model(kit):
    bundle, run = index_of(kit)["fleet"].values()
    assert not next(failures(kit, [run], bundle), None)
    assert not any(None in each["values"] for visit in run["visits"] for each in visit.values())
    assert next(failures(kit, [run]), None)
    assert next(failures(kit, [run | {"in_use": None}], bundle), None)
    with Bundle(kit / bundle) as fleet:
        assert read_contribution(kit / index_of(kit)["contribution"], fleet)
    with pytest.raises(InputError, match="Give the exported one"):
        write_kit(kit / bundle, kit.parent / "of-a-fleet")


def test_the_kit_keeps_the_graphs_and_weights_and_runs_every_method(kit, digits):
    with Bundle(digits / "model.gap") as source, Bundle(kit / "model.gap") as short:
        assert short.manifest.members == source.manifest.members
        assert index_of(kit)["source_bundle_sha256"] == source.sha256
        assert {run["method"] for run in index_of(kit)["runs"]} >= set(source.manifest.methods)


KEY, UNIFORM, SHUFFLE = draws.key, draws.uniform, draws.shuffle
MISTAKES = {
    "no shuffle": (draws, "shuffle", lambda key, count: np.arange(count)),
    "the inverse shuffle": (draws, "shuffle", lambda *args: np.argsort(SHUFFLE(*args))),
    "a seed cut to 31 bits": (draws, "key", lambda name, s, *rest: KEY(name, s % 2**31, *rest)),
    "one key for all of a step's calls": (
        draws,
        "key",
        lambda *args: KEY(*args[:4], *[0] * (len(args) - 4)),
    ),
    "progress that ignores steps": (Visit, "progress", lambda self, _: self.round / self.rounds),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_host_with_a_mistake_in_its_loop_fails(kit, monkeypatch, mistake):
    monkeypatch.setattr(*MISTAKES[mistake])
    assert next(failures(kit), None)


def test_draws_that_restart_with_each_batch_fail_on_the_first_release(tmp_path, monkeypatch):
    # Only its `auto` draws for each photo in steps of several batches.
    kit = kit_of(Path(__file__).parents[1] / "pinned/78bfd1f/model.gap", tmp_path)
    assert not next(failures(kit), None)
    assert not any(index_of(kit)[key] for key in ("labelled_run", "contribution", "fleet"))
    monkeypatch.setattr(draws, "uniform", lambda key, shape, _=0: UNIFORM(key, shape))
    assert next(failures(kit), None)


def test_a_resizer_that_does_not_antialias_fails(kit, monkeypatch):
    def two_taps(image, size, *_):
        scales = (image.width / size[0], 0, 0, 0, image.height / size[1], 0)
        return image.transform(size, Image.Transform.AFFINE, scales, Image.Resampling.BILINEAR)

    monkeypatch.setattr(Image.Image, "resize", two_taps)
    assert "photos/wide.png" in photos_off(kit)


def test_a_decoder_that_ignores_orientation_fails(kit, monkeypatch):
    monkeypatch.setattr(preprocessing.appearance, "upright_turn", lambda image: None)
    assert list(photos_off(kit)) == ["photos/sideways.jpg"]


def test_a_kit_never_replaces_other_files_or_its_own_source(kit, digits, tmp_path):
    shutil.copy(digits / "model.gap", tmp_path)
    with pytest.raises(InputError, match="holds other files"):
        write_kit(digits / "model.gap", tmp_path)
    with pytest.raises(InputError, match="would replace"):
        write_kit(kit / "model.gap", kit)
