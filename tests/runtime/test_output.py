import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import gap_edge
from gap_edge.errors import BusyError, InputError
from gap_edge.runtime.folder.output import OutputFolder
from tests.support import rewrite_bundle, snapshot


def in_use(tmp_path):
    return OutputFolder(tmp_path / "adapted").in_use()


def test_the_model_runs_with_onnx_runtime_alone_and_agrees_with_predict(adapt, roll, tmp_path):
    adapt()
    path = tmp_path / "adapted" / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    classes, preprocessing = json.loads(metadata["classes"]), json.loads(metadata["preprocessing"])
    photos = sorted(roll.iterdir())
    pixels = np.stack([np.asarray(Image.open(photo), np.float32)[None] for photo in photos]) / 255
    images = (pixels - preprocessing["mean"][0]) / preprocessing["std"][0]
    logits, probabilities = session.run(["logits", "probabilities"], {"images": images})
    predictions = [each for _, each in gap_edge.Classifier(path.parent).predict_many(photos)]
    assert [classes[label] for label in logits.argmax(1)] == [each.label for each in predictions]
    np.testing.assert_allclose(probabilities, [p.probabilities for p in predictions], atol=1e-5)


def test_rollback_returns_to_the_model_before_once(adapt, tmp_path):
    first = adapt(seed=1)
    assert adapt(seed=2).model_sha256 != first.model_sha256
    assert gap_edge.rollback(tmp_path / "adapted").sha256 == first.model_sha256
    with pytest.raises(InputError, match="no earlier model"):
        gap_edge.rollback(tmp_path / "adapted")
    assert in_use(tmp_path).sha256 == first.model_sha256


def test_the_first_run_rolls_back_to_the_shipped_model_even_if_repeated(adapt, tmp_path):
    adapt()
    adapt()
    assert not gap_edge.rollback(tmp_path / "adapted").adapted


def test_a_new_bundle_shares_no_model_or_saved_run_with_the_old(
    adapt, bundle, roll, settings, tmp_path
):
    def rename_a_class(manifest, members):
        manifest["classes"][0] = "zero"
        member = manifest["graphs"]["model"]["member"]
        model = onnx.load_from_string(members[member])
        onnx.helper.set_model_props(
            model, {key: json.dumps(manifest[key]) for key in ("classes", "preprocessing")}
        )
        members[member] = model.SerializeToString()

    out = tmp_path / "adapted"
    adapt()
    old_model = (out / "model.onnx").read_bytes()
    with gap_edge.Adaptation(bundle, out, settings(seed=5)) as unfinished:
        assert unfinished.run(roll, max_steps=8).outcome == "paused"
    new = rewrite_bundle(bundle, tmp_path / "new.gap", rename_a_class)
    record = adapt(bundle=new, seed=5)
    assert record.notes == []
    assert record.model_sha256 == adapt(bundle=new, seed=5, out="fresh").model_sha256
    assert gap_edge.rollback(out).bundle_sha256 == record.bundle_sha256
    assert gap_edge.Classifier(out).classes[0] == "zero"
    assert (out / "retired.onnx").read_bytes() == old_model


@pytest.mark.parametrize("name", ["notes.txt", "model.onnx"])
def test_someone_elses_folder_is_left_alone(adapt, tmp_path, name):
    (tmp_path / "adapted").mkdir()
    (tmp_path / "adapted" / name).write_text("mine")
    before = snapshot(tmp_path / "adapted")
    with pytest.raises(InputError, match="not a folder that gap-edge made"):
        adapt()
    with pytest.raises(InputError):
        gap_edge.rollback(tmp_path / "adapted")
    assert snapshot(tmp_path / "adapted") == before


def test_a_second_run_on_one_output_is_refused(adapt, bundle, roll, settings, tmp_path):
    with gap_edge.Adaptation(bundle, tmp_path / "adapted", settings()) as first:
        first.run(roll, max_steps=70)
        with pytest.raises(BusyError):
            adapt()
        with pytest.raises(BusyError):
            gap_edge.rollback(tmp_path / "adapted")
        assert first.run().model_sha256 == adapt(out="alone").model_sha256


def test_a_run_that_diverges_keeps_the_last_good_model(adapt, monkeypatch, tmp_path):
    good = adapt()
    read = gap_edge.runtime.roll.cache.Cache.read
    monkeypatch.setattr(
        "gap_edge.runtime.roll.cache.Cache.read", lambda *call: read(*call) * np.nan
    )
    record = adapt(seed=1)
    assert (record.outcome, record.reason_code) == ("kept-previous", "diverged")
    assert in_use(tmp_path).sha256 == good.model_sha256
    assert OutputFolder(tmp_path / "adapted").read_record() == record


def test_a_wrecked_model_is_replaced_by_the_next_run(adapt, tmp_path):
    good = adapt()
    model = tmp_path / "adapted" / "model.onnx"
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(gap_edge.GapEdgeError, match="damaged"):
        gap_edge.Classifier(model)
    assert adapt().model_sha256 == good.model_sha256


@pytest.mark.parametrize("batch_size", [2, 7, 100])
def test_published_gap_runs_at_any_batch_size(adapt, batch_size):
    assert adapt(method="gap", batch_size=batch_size, epochs=1).outcome == "adapted"
