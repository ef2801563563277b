"""What every engine must do, on a whole exported bundle."""

import threading
import zipfile
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch import nn

from gap_edge import Adaptation, Settings
from gap_edge.bundle.reader import Bundle
from gap_edge.exporters import assembly
from gap_edge.exporters.assembly import Parts, assemble, recipes
from gap_edge.interpreter.engines import open_engine
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.method import optimizers
from gap_edge.models.digits import DIGIT_PREPROCESSING
from gap_edge.models.gan import Replicator
from gap_edge.training.torch_engine import TorchEngine

ENGINES = ("onnxruntime", "ort-training")
PHOTOS = list(np.random.default_rng(0).integers(0, 256, (40, 28, 28), np.uint8))
UPDATE = "discriminator_update"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """One model's bundle for each engine that is installed, and the recipes that they hold."""
    torch.manual_seed(0)
    backbone = nn.Sequential(
        *(nn.Conv2d(1, 4, 5, 3), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.Conv2d(4, 4, 3, 2), nn.BatchNorm2d(4), nn.Dropout2d(0.2), nn.Tanh(), nn.Flatten()),
    )
    parts = Parts(
        "lenet", tuple("abc"), DIGIT_PREPROCESSING["lenet"], backbone.eval(), None, nn.Linear(36, 3)
    )
    replicator, folder = Replicator(3), tmp_path_factory.mktemp("bundles")
    written = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "recipes", lambda *a: written.update(recipes(*a)) or written)
        assemble(parts, replicator, folder / ENGINES[0], "tail", ENGINES[0])
        if find_spec("onnxruntime.training"):
            assemble(parts, replicator, folder / ENGINES[1], "tail", ENGINES[1])
    return folder, written


@pytest.fixture
def bundles(training_package, exported):
    return {engine: exported[0] / engine for engine in ENGINES}


@pytest.fixture(params=ENGINES)
def bundle(request, exported):
    if request.param == "ort-training":
        request.getfixturevalue("training_package")
    with Bundle(exported[0] / request.param) as opened:
        assert opened.manifest.engine == request.param
        yield opened


def with_stages(program, change):
    blocks = (replace(block, stages=tuple(map(change, block.stages))) for block in program.blocks)
    return replace(program, blocks=tuple(blocks))


def run_to_end(bundle, method, on_step=lambda loop: None, engine=None):
    """On noise, from which the default would decline to learn."""
    manifest = bundle.manifest
    program = with_stages(
        manifest.methods[method],
        lambda it: replace(it, when=None) if it.when in ("teaches", "teaches_vote") else it,
    )
    shape = (len(PHOTOS), *manifest.activation.shape)
    roll = np.random.default_rng(0).normal(size=shape).astype(manifest.activation.dtype)
    engine = engine or open_engine(bundle, 1)
    loop = Loop(program, manifest.draws, bundle, engine, roll, 8, epochs=2)
    state = initial_state(0)
    while not loop.finished(state):
        loop.advance(state)
        on_step(loop)
    assert not state.diverged
    return state.tensors


class Shadowed(Engine):
    """Holds each gradient call to a second engine's answer, so that rounding cannot build up."""

    def __init__(self, bundle, shadow):
        self.graphs = bundle.manifest.graphs
        self.engine, self.shadow = open_engine(bundle, 1), open_engine(shadow, 1)
        self.compared = 0

    def run(self, graph, tensors):
        if "loss" not in self.graphs[graph].outputs:
            return self.engine.run(graph, tensors)
        copies = {name: np.array(tensors[name]) for name in self.graphs[graph].inputs}
        expected, actual = self.shadow.run(graph, copies), self.engine.run(graph, tensors)
        assert actual.keys() == expected.keys()
        for name in actual:
            np.testing.assert_allclose(actual[name], expected[name], 1e-3, 1e-4, err_msg=name)
        self.compared += 1
        return actual


@pytest.mark.parametrize(("method", "informed"), [("auto", False), ("auto", True), ("gap", False)])
def test_a_whole_exported_run_ends_where_pytorch_does(bundle, exported, method, informed):
    """An informed run has labels and a fleet."""
    manifest, random = bundle.manifest, np.random.default_rng(0)
    program, labels = manifest.methods[method], np.arange(48) % 3
    centres = random.normal(size=(3, *manifest.activation.shape))
    photos = centres[labels] + random.normal(0, 0.5, (48, *manifest.activation.shape))
    roll, check = np.split(photos.astype(manifest.activation.dtype), [40])
    learned = set(manifest.graphs["model"].constants) - set(manifest.graphs["prefix"].constants)
    given = np.where(np.arange(40) < 12, np.arange(40) % 4, -1) if informed else None

    def unskipped(stage):
        """So that every graph is compared."""
        is_of_informed = stage.when in ("has_labels", "has_fleet", "from_fleet")
        return stage if is_of_informed and not informed else replace(stage, when=None)

    program = with_stages(program, unskipped)
    means = random.normal(0, 0.1, (3, 72)).astype(np.float32)
    fleet = {"fleet.counts": np.float32([90, 60, 30]), "fleet.means": means}

    def run(engine):
        loop = Loop(program, manifest.draws, bundle, engine, roll, 8, check=check, epochs=1)
        loop.read_previous = lambda: {name: bundle[name] for name in learned}
        state = initial_state(0, np.array([2.0, 1, 1]), labels[40:], True, given)
        state.tensors |= fleet
        return loop.finish(state).tensors

    actual, expected = run(open_engine(bundle, 1)), run(TorchEngine(exported[1][method].calls))
    if manifest.engine == "ort-training":  # It keeps Adam's moments to itself.
        moments = ("adam.mean/", "adam.square/")
        expected = {name: value for name, value in expected.items() if not name.startswith(moments)}
    assert actual.keys() == expected.keys()
    assert actual["verdict"] == expected["verdict"]
    moved = {name: np.linalg.norm(expected[name] - bundle[name]) for name in learned & {*expected}}
    assert max(moved.values()) > 1e-3
    for name, distance in moved.items():
        assert np.linalg.norm(actual[name] - expected[name]) < 0.02 * distance + 1e-5, name
    for name in {"class_mix", "changed_share", "foreign", "drift", "contribution.means"} & {
        *expected
    }:
        np.testing.assert_allclose(actual[name], expected[name], atol=5e-3, err_msg=name)
    for name in ("shipped.posteriors", "adapted.posteriors", "sampled_replicas"):
        np.testing.assert_allclose(actual[name], expected[name], atol=5e-3, err_msg=name)


def test_every_method_gets_the_same_gradients_from_both_engines(bundles):
    with Bundle(bundles["onnxruntime"]) as default, Bundle(bundles["ort-training"]) as bundle:
        for method in bundle.manifest.methods:
            engine = Shadowed(bundle, default)
            written = run_to_end(bundle, method, engine=engine)
            assert engine.compared >= 20
            for learned in ("classifier.weight", "tail.3.weight"):
                assert not np.array_equal(written[learned], bundle[learned])


def test_a_short_run_ends_at_the_same_weights_on_both_engines(bundles):
    with Bundle(bundles["onnxruntime"]) as default, Bundle(bundles["ort-training"]) as bundle:
        expected, actual = run_to_end(default, "gap"), run_to_end(bundle, "gap")
    for name in actual:
        np.testing.assert_allclose(actual[name], expected[name], 1e-2, 1e-3, err_msg=name)


def test_the_head_and_the_prefix_never_change(bundle):
    written = run_to_end(bundle, "gap")
    assert "tail.3.weight" in written
    assert not [name for name in written if name.startswith(("head.", "prefix.", "replicator."))]


def test_a_new_engine_goes_on_exactly_from_what_the_last_one_saved(bundle):
    def replace_engine(loop):
        loop.engine.release()
        saved, loop.engine = loop.engine.save(), open_engine(bundle, 1)
        loop.engine.restore(saved)

    np.testing.assert_equal(run_to_end(bundle, "gap", replace_engine), run_to_end(bundle, "gap"))


def test_a_paused_adaptation_resumes_to_the_same_model(bundle, tmp_path, capfd):
    def adapt(out, **limits):
        settings = Settings(method="gap", epochs=3, threads=1, cache_dir=tmp_path / "cache")
        with Adaptation(bundle.path, tmp_path / out, settings) as adaptation:
            return adaptation.run(PHOTOS, **limits)

    def cancel_halfway(progress):
        if progress.phase == "Adapting" and progress.fraction > 0.5:
            cancel.set()

    whole, cancel = adapt("whole"), threading.Event()
    assert adapt("parts", on_progress=cancel_halfway, cancel=cancel).outcome == "paused"
    resumed = adapt("parts")
    assert any("went on" in note for note in resumed.notes)
    assert (resumed.outcome, resumed.model_sha256) == ("adapted", whole.model_sha256)
    assert capfd.readouterr() == ("", "")


def test_the_discriminator_takes_adam_steps_and_can_start_afresh(bundle):
    engine = open_engine(bundle, 1)
    names = [name for name in bundle if name.startswith("discriminator.")]
    for _ in range(2):
        tensors = dict(bundle)
        weights = {name: torch.tensor(tensors[name]) for name in names}
        adam = torch.optim.Adam(
            weights.values(), optimizers.ADAM_RATE, optimizers.ADAM_BETAS, optimizers.ADAM_EPSILON
        )
        for scale in (1e-8, 1.0, 0.1):
            for name, weight in weights.items():
                weight.grad = torch.randn_like(weight) * scale
                tensors[f"gradient/{name}"] += weight.grad.numpy()
            adam.step()
            tensors |= engine.run(UPDATE, tensors)
        for name, weight in weights.items():
            np.testing.assert_allclose(tensors[name], weight.numpy(), atol=1e-6)


def test_the_artifacts_are_standard_files_with_the_head_frozen(bundles, tmp_path):
    from onnxruntime.training.api import CheckpointState, Module, Optimizer

    with zipfile.ZipFile(bundles["ort-training"]) as archive:
        archive.extractall(tmp_path)
    with Bundle(bundles["ort-training"]) as bundle:
        assert bundle.manifest.graphs[UPDATE].artifacts
    learns = {}
    for folder in (tmp_path / "artifacts").iterdir():
        state = CheckpointState.load_checkpoint(folder / "checkpoint")
        module = Module(folder / "training_model.onnx", state, folder / "eval_model.onnx")
        Optimizer(folder / "optimizer_model.onnx", module)
        assert module.eval().output_names()[0] == "out/loss"
        learns[folder.name] = {name: value.requires_grad for name, value in state.parameters}
    assert all(learns["discriminator_gradient"].values())
    assert learns["gap_gradient"]["tail.3.weight"]
    assert not learns["gap_gradient"]["head.weight"]
