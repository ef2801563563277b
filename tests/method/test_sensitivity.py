import torch
from torch import nn

from gap_edge.method.auto.sensitivity import rate_shares
from gap_edge.method.source import Source
from gap_edge.models.gan import Replicator
from gap_edge.surgery.cut import cut


def shares(shrink):
    """Shrinking a convolution's weights before a BatchNorm leaves the function as it was."""
    torch.manual_seed(0)
    backbone = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8, eps=1e-12), nn.ReLU()),
        *(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten()),
    ).eval()
    backbone[0].weight.data /= shrink
    backbone[1].running_var /= shrink**2
    tail, probes = cut(backbone, (3, 8, 8), "all").tail, torch.randn(8, 3, 8, 8)
    return rate_shares(Source(tail, None, nn.Linear(128, 4), Replicator(4), probes, probes))


def test_an_ordinary_network_learns_at_the_full_rate():
    assert set(shares(1).values()) == {1}


def test_only_the_layer_with_tiny_weights_is_slowed_and_by_their_square():
    slowed, more = shares(1024), shares(4096)
    first = "tail.0.weight"
    assert [name for name, share in slowed.items() if share < 1] == [first]
    assert more[first] == slowed[first] / 16
