import pytest
import torch
from torch import nn

from gap_edge.errors import InputError
from gap_edge.method.losses import discriminator_loss
from gap_edge.training.adversary import Adversary
from gap_edge.training.labelled import Encoded
from gap_edge.training.source import train
from gap_edge.training.trainer import Trainer


@pytest.mark.parametrize(("distill", "temperature"), [(False, 1), (True, 2)])
def test_the_discriminator_descends_the_loss_that_the_classifier_climbs(distill, temperature):
    adversary = Adversary(torch.empty(0), 5, distill)
    logits = torch.randn(8, 5, requires_grad=True)
    leaves = [logits, *adversary.parameters()]
    scores = adversary.discriminator((logits / temperature).softmax(1))
    plain = torch.autograd.grad(discriminator_loss(scores[:3], scores[3:]), leaves)
    start, end = (
        torch.autograd.grad(adversary(logits, logits, 3, progress), leaves) for progress in (0, 1)
    )
    assert not start[0].any()
    torch.testing.assert_close(end[0], -plain[0], rtol=1e-3, atol=1e-9)
    torch.testing.assert_close(end[1:], plain[1:])


def test_target_images_steer_every_layer_and_their_folders_do_not(digits, tmp_path, monkeypatch):
    monkeypatch.setattr("gap_edge.training.replicator.STEPS", 2)
    monkeypatch.setattr("gap_edge.training.target_mix.MOST_DIFFERENCE", 1)  # After one epoch.
    for photo in (digits / "handwritten").glob("*/*"):
        (tmp_path / f"{photo.parent.name}-{photo.name}").write_bytes(photo.read_bytes())
    (tmp_path / "broken.png").write_bytes(b"")
    nested, flat, softened = (
        train(digits / "printed", "lenet", epochs=1, target_images=folder, distill=distill)
        for folder, distill in (
            (digits / "handwritten", False),
            (tmp_path, False),
            (tmp_path, True),
        )
    )
    assert (flat.images, flat.target_images, len(flat.skipped)) == (400, 200, 1)
    for name, weight in flat.checkpoint.classifier.named_parameters():
        assert weight.equal(nested.checkpoint.classifier.get_parameter(name)), name
        assert not weight.equal(softened.checkpoint.classifier.get_parameter(name)), name


def test_a_target_of_another_class_mix_is_refused(digits, tmp_path, monkeypatch):
    monkeypatch.setattr("gap_edge.training.replicator.STEPS", 2)
    for photo in (digits / "printed").glob("[01]/*"):
        (tmp_path / f"{photo.parent.name}-{photo.name}").write_bytes(photo.read_bytes())
    with pytest.raises(InputError, match=r"class '[01]' seems to be \d\d% .* is 10% of --images"):
        train(digits / "printed", "lenet", epochs=8, target_images=tmp_path)


def test_aligning_wins_back_a_shift_of_the_features(monkeypatch):
    def create(arch, classes, pretrained):
        layers = [nn.Conv2d(3, 32, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        return nn.Sequential(*layers, nn.Linear(32, classes))

    monkeypatch.setattr("gap_edge.models.architectures.create", create)
    torch.manual_seed(0)
    centres, shift, labels = torch.randn(8, 32), 4 * torch.randn(32), torch.arange(320) % 8
    source, target = (
        Encoded(centres[labels] + torch.randn(320, 32) / 2 + offset, labels, [])
        for offset in (0, shift)
    )

    def accuracy(adversary):
        trainer = Trainer("resnet18", "abcdefgh", "bottleneck")
        trainer.fit_as_published(source, 60, adversary)
        return (trainer.posteriors(trainer.features(target)).argmax(1) == labels).float().mean()

    assert accuracy(Adversary(target.values, 8)) > accuracy(None) + 0.1
