import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gap_edge import Classifier, Evaluation, evaluate
from gap_edge.errors import InputError

RED, GREEN, DIM_RED, BLUE, PURPLE = (255, 0, 0), (0, 255, 0), (20, 0, 0), (0, 0, 255), (255, 0, 204)


@pytest.fixture
def photos(swatches):
    return swatches(red=[RED, RED, DIM_RED, GREEN], green=[GREEN], _other=[BLUE, PURPLE])


@pytest.mark.parametrize(("has_output", "known"), [(True, pytest.approx(0.2)), (False, None)])
def test_a_prediction_has_known_if_its_model_does(colour_model, photos, cli, has_output, known):
    model, purple = colour_model(known=has_output), photos / "_other/1.png"
    assert Classifier(model).predict(purple).known == known
    line = json.loads(cli("predict", "--images", purple, "--model", model, "--json").stdout)
    confidence = pytest.approx(1 / (1 + np.exp(-10)))
    assert line == {"path": str(purple), "label": "red", "confidence": confidence, "known": known}


def test_other_photos_count_for_triggers_and_not_for_accuracy(colour_model, photos, cli):
    command = ("evaluate", "--images", photos, "--model", colour_model(), "--threshold", "90%")
    assert json.loads(cli(*command, "--json").stdout) == {
        "accuracy": 4 / 5,
        "mean_recall": (3 / 4 + 1) / 2,
        "images": 5,
        "other_images": 2,
        "auroc_known": 1.0,
        "auroc_confidence": (5 + 4 / 2) / 10,
        "at_threshold": {"threshold": 0.9, "accepted": 5, "right": 3, "false_triggers": 1},
        "per_class": {
            "green": {"accuracy": 1.0, "images": 1},
            "red": {"accuracy": 0.75, "images": 4},
        },
        "skipped": [],
        "warning": None,
    }
    assert cli(*command).stdout.splitlines()[2:] == [
        "Mean per-class recall: 87.5%",
        "AUROC against 2 images of no class: 100.0% by known, 70.0% by confidence",
        "At 0.9: 5 of 7 accepted, 3 right (60.0%)",
        "False triggers: 1 of 2 images of no class",
        "Accuracy: 80.0% of 5 images",
    ]


def test_an_older_model_is_scored_by_confidence_alone(colour_model, photos):
    result = evaluate(photos, colour_model(known=False))
    assert (result.auroc_known, result.auroc_confidence) == (None, 0.7)


def test_there_is_no_auroc_without_other_photos(colour_model, swatches):
    result = evaluate(swatches(red=[RED], _other=[GREEN]), colour_model(("red", "_other")))
    assert (result.accuracy, result.images, result.other_images) == (1, 2, 0)
    assert (result.auroc_known, result.auroc_confidence) == (None, None)


def test_auroc_agrees_with_scikit_learn_where_scores_tie():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 500)
    scores = (rng.random(500) - 0.2 * (labels == 2)).round(1)
    result = Evaluation(("a", "b"), labels, labels % 2, scores, -scores, [])
    expected = roc_auc_score(labels < 2, scores)
    assert (result.auroc_confidence, result.auroc_known) == pytest.approx((expected, 1 - expected))


def test_accuracy_needs_a_readable_photo_of_a_class(colour_model, swatches):
    photos = swatches(red=[RED], _other=[BLUE])
    (photos / "red/0.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"No photo of a class .* is empty"):
        evaluate(photos, colour_model())


@pytest.mark.parametrize("threshold", ["90", "nan", "-0.1", "high"])
def test_a_threshold_outside_0_to_1_is_refused(cli, threshold):
    assert "like 0.9 or 90%" in cli("evaluate", "--images", ".", "--threshold", threshold).stderr
