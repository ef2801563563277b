"""What is measured of one run. This is the only place where a roll's labels are compared."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.rolls.rivals import Linear
from benchmarks.rolls.tasks import Roll

FEWEST_OTHERS = 30


def score_labels(predicted: Tensor, roll: Roll) -> dict[str, float]:
    """Accuracy and mean per-class recall, in percent, leaving out the foreign photos."""
    right = (predicted == roll.labels).float()
    recalls = [right[roll.labels == k].mean() for k in roll.labels.unique() if k >= 0]
    return {"accuracy": _percent(right[roll.labels >= 0]), "recall": _percent(torch.stack(recalls))}


@torch.no_grad()
def score_classifier(classifier: Linear, roll: Roll) -> dict[str, float]:
    """Also on the camera's other photos: `later` of the roll's classes, `absent` of the rest."""
    confidence, predicted = F.linear(roll.features, *classifier).softmax(1).max(1)
    scores = score_labels(predicted, roll) | {"confidence": _percent(confidence[roll.labels >= 0])}
    if (roll.labels < 0).any():
        scores["foreign confidence"] = _percent(confidence[roll.labels < 0])
    confidence, predicted = F.linear(roll.other_features, *classifier).softmax(1).max(1)
    present = torch.isin(roll.other_labels, roll.labels)
    for name, rows in (("later", present), ("absent", ~present)):
        if rows.sum() >= FEWEST_OTHERS:
            scores[name] = _percent((predicted == roll.other_labels)[rows].float())
            scores[f"{name} confidence"] = _percent(confidence[rows])
    return scores


def _percent(values: Tensor) -> float:
    return round(100 * float(values.mean()), 2)
