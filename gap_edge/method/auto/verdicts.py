"""What the guard can decide, and how it is told to the user."""

from gap_edge.bundle.program import Verdict

VERDICTS = (
    Verdict(
        "source",
        "check-prefers-source",
        "The shipped model gets more of the labelled photos right than either adapted one, so it "
        "is back in use.",
    ),
    Verdict(
        "in-use",
        "check-worse",
        "The new model gets fewer of the labelled photos right, so the model in use stays.",
    ),
    Verdict("adapted", "check-better", "The new model gets more of the labelled photos right."),
    Verdict(
        "in-use",
        "blank-roll",
        "Nearly all of these photos are blank, so the model in use stays. Check whether the lens "
        "is covered or the camera is dead.",
    ),
    Verdict(
        "in-use",
        "labels-one-answer",
        "These labels would make a model that gives nearly every photo one answer, so the model in "
        "use stays. Look at the rows of the commonest label: it may have been filled down.",
    ),
    Verdict(
        "in-use",
        "labels-contradict",
        "These labels contradict each other, or nearly all that the model is sure of, so the model "
        "in use stays. Two answers may be swapped, or the rows shifted: look at the labels that it "
        "does not give. If those are right, also label photos that it gets right.",
    ),
    Verdict(
        "in-use",
        "labels-disagree",
        "The new model gets fewer of the given labels right than the one in use, so that stays.",
    ),
    Verdict(
        "adapted",
        "learned-labels",
        "The new model learned from the given labels, and gets more of them right.",
    ),
    Verdict(
        "adapted",
        "fleet-better",
        "These photos are like the fleet's, which are more than this device has, and nothing in "
        "them speaks against the fleet's model.",
    ),
    Verdict(
        "in-use",
        "too-few",
        "These photos are too few to tell whether a new model is better, counting those that are "
        "nearly the same as one. The model in use stays. A few hundred work best.",
    ),
    Verdict(
        "in-use",
        "unrecognised",
        "Most of these photos do not look like any of the model's classes, so the model in use "
        "stays. Check the folder and the camera, or leave out the photos that show nothing.",
    ),
    Verdict(
        "in-use",
        "maybe-one-class",
        "These photos seem to be all of one class, which shows nothing about telling classes "
        "apart. The model in use stays.",
    ),
    Verdict(
        "adapted",
        "more-consistent",
        "The new model gives photos that look alike the same label more often than before, and "
        "photos that it had not learned from do not speak against it.",
    ),
    Verdict(
        "source",
        "previous-worse",
        "The adapted model in use does worse on these photos than the shipped one, and a new one "
        "shows no gain. The shipped model is back in use.",
    ),
    Verdict(
        "in-use",
        "previous-as-good",
        "A new model does no better than the adapted one in use, or has fewer classes or photos "
        "to learn from, so that one stays.",
    ),
    Verdict(
        "in-use",
        "no-shift",
        "These photos are like those that the model was trained on, so there is nothing to win "
        "back. The model in use stays.",
    ),
    Verdict(
        "in-use",
        "needs-labels",
        "The model's labels agree too little with what these photos look like, and unlabeled "
        "photos cannot mend that. The model in use stays. Labels from this camera are needed: "
        "`gap-edge ask` picks the 20 photos to label.",
    ),
    Verdict(
        "in-use",
        "no-evidence",
        "Nothing shows that a new model would do better on these photos than the shipped one, so "
        "the model in use stays.",
    ),
)
"""The first whose rule holds is given."""
