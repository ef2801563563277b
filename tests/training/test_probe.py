import torch

from gap_edge.models.classifier import Bottleneck, Head
from gap_edge.training.probe import fit_probe


def test_a_direction_in_which_the_source_never_varied_changes_no_logit():
    torch.manual_seed(0)
    labels = torch.arange(90) % 3
    features = torch.zeros(90, 300)
    features[:, :40] = torch.randn(3, 40)[labels] + torch.randn(90, 40)
    bottleneck, head = Bottleneck(300, dropout=0).eval(), Head(3)
    fit_probe(bottleneck, head, features, labels)
    logits = head(bottleneck(features))
    confidence, predicted = logits.softmax(1).max(1)
    assert predicted.equal(labels)
    assert 0.85 < confidence.mean() < 0.97
    features[:, 40:] = 3 * torch.randn(90, 260)
    torch.testing.assert_close(head(bottleneck(features)), logits, atol=1e-3, rtol=0)
