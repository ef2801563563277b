import pytest
import torch
import torch.nn.functional as F

from gap_edge.photos import find_labelled
from gap_edge.training.checkpoint import restore_own
from gap_edge.training.labelled import encode
from gap_edge.training.replicator import fit_replicator, posteriors_from_head


def peaks(posteriors, labels):
    return posteriors.gather(1, labels[:, None])[:, 0]


def test_it_peaks_on_the_asked_class_with_the_spread_of_real_source_posteriors(digits):
    checkpoint = restore_own(torch.load(digits / "src.pt", weights_only=True))
    images = dict(enumerate(find_labelled(digits / "printed").values()))
    real = encode(images, checkpoint.description.preprocessing, checkpoint.classifier, None)
    posteriors, labels = real.values.float().softmax(1), real.labels
    torch.manual_seed(0)
    asked = labels.repeat(10)
    replicas = fit_replicator(posteriors, labels).sample(asked).detach()
    assert (replicas.argmax(1) == asked).float().mean() > 0.97
    ours, theirs = peaks(replicas, asked), peaks(posteriors, labels)
    assert ours.mean().item() == pytest.approx(theirs.mean().item(), abs=0.02)
    assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.25)
    for label in range(10):
        mean = replicas[asked == label].mean(0)
        torch.testing.assert_close(mean, posteriors[labels == label].mean(0), atol=0.05, rtol=0)


def test_the_gan_learns_what_a_gaussian_cannot():
    """Class 0 is confused with class 1 or with class 2, but never with both at once."""
    torch.manual_seed(0)
    labels = torch.arange(3).repeat(400)
    rivals = (labels + torch.randint(1, 3, labels.shape)) % 3
    logits = 4 * F.one_hot(labels) + 3 * F.one_hot(rivals) + 0.1 * torch.randn(len(labels), 3)
    replicas = fit_replicator(logits.softmax(1), labels).sample(labels).detach()
    others = replicas[labels == 0, 1:]
    assert torch.corrcoef(others.T)[0, 1] < -0.6


def test_posteriors_from_the_head_peak_near_nine_tenths_and_confuse_alike_classes():
    torch.manual_seed(0)
    head = torch.nn.Linear(64, 8)
    head.weight.data[1] += 1.5 * head.weight.data[0]
    posteriors, labels = posteriors_from_head(head)
    assert peaks(posteriors, labels).mean() == pytest.approx(0.9, abs=0.01)
    assert posteriors[labels == 0].mean(0).argsort(descending=True)[:2].tolist() == [0, 1]
