import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import gap_edge
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import InputError
from gap_edge.exporters import assembly
from gap_edge.exporters.api import export_model
from gap_edge.method.gap import gap
from gap_edge.surgery.cropping import crop_and_flip

PREPROCESSING = gap_edge.Preprocessing(size=(12, 12), resize=16)


def small_model():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(400, 2)]
    return nn.Sequential(*layers).eval()


def test_the_noise_reaches_both_corners_and_mirrors():
    frames = torch.randn(3, 2, 6, 8)
    noise = torch.tensor([[0.01, 0.01, 0.2], [0.99, 0.99, 0.2], [0.5, 0.3, 0.8]])
    expected = [frames[0, :, :4, :5], frames[1, :, 2:, 3:], frames[2, :, 1:5, 1:6].flip(2)]
    assert crop_and_flip(frames, (4, 5), noise).equal(torch.stack(expected))


def test_a_cropping_bundle_predicts_as_the_model_does_and_adapts(tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "recipes", lambda source: {"gap": gap(source)})
    monkeypatch.setattr("gap_edge.training.replicator.STEPS", 2)
    model, bundle = small_model(), tmp_path / "model.gap"
    export_model(model, "ab", PREPROCESSING, bundle, depth="all", crop_and_flip=True)
    with Bundle(bundle) as opened:
        assert opened.manifest.activation.shape == (3, 16, 16)
        assert "tail.crop" in opened.manifest.graphs["gap_gradient"].inputs
    photos = np.random.default_rng(0).integers(256, size=(16, 30, 45, 3), dtype=np.uint8)
    image = torch.from_numpy(PREPROCESSING.apply(Image.fromarray(photos[0])))
    expected = model(image[None]).softmax(1)[0].detach()
    predicted = gap_edge.Classifier(bundle).predict(photos[0])
    np.testing.assert_allclose(predicted.probabilities, expected, atol=1e-5)
    settings = gap_edge.Settings(method="gap", epochs=1, batch_size=7, threads=1)
    assert gap_edge.adapt(photos, bundle, tmp_path / "adapted", settings).outcome == "adapted"


def test_a_frozen_prefix_cannot_be_given_new_crops(tmp_path):
    with pytest.raises(InputError, match="--depth all"):
        export_model(small_model(), "ab", PREPROCESSING, tmp_path / "a.gap", crop_and_flip=True)
