"""Every tuned number of the default method. An ablation is another value of this object."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Survey
    width: int = 64
    """Principal directions in which each witness places the photos."""
    whitening: float = 1.5
    """How much the strongest directions, which follow light and background, are damped in links."""
    neighbours: int = 10
    link_power: float = 3.0
    copy_similarity: float = 0.85
    """From here on, two photos start to count as one."""
    foreign_below: float = 0.42
    """A photo is foreign if it resembles a class by less than this share of the roll's best."""
    held_out: int = 8
    """One burst in this many judges the student."""

    # Vote
    say_for_smoothness: float = 8.0
    """The witness's log-odds against the model, for logits that agree more with neighbours'."""
    say_for_skill: float = 4.0
    even_skill: float = 0.7
    """With this skill on the source and logits as smooth, the witness has half the say."""
    margin_spread: float = 1.3
    """Logits are scaled until the first class's lead has this standard deviation."""
    bias_doubt: float = 3.0
    """With this many classes beyond the first, half of the mean logit counts as camera bias."""
    least_share: float = 0.02
    """Added to each class's share, so that no class is ever ruled out."""
    cluster_weight: float = 0.7
    cluster_power: float = 3.0
    """Sharpens the votes by which photos belong to clusters."""
    shrinkage: float = 8.0
    """Added to the variance within classes, in units of the roll's mean variance."""
    own_voice: float = 0.5
    """A photo's own weight in the vote, beside neighbours that weigh up to 1 each."""

    # Labels
    miss_cost: float = 0.5
    """The log-odds that a voice loses as the base, for each label that it does not give."""
    label_ridge: float = 0.3
    slips: float = 0.12
    """The share of labels that may contradict the vote and show no error of its own."""
    label_doubt: float = 0.05
    """How little a label spreads that contradicts a sure vote which the others bear out."""
    anchor: float = 10.0
    """Against corrections, the answers on a consistent roll weigh as this many labels."""
    loyalty: float = 0.3
    """The say of a model in use that already gives every label."""
    label_power: float = 3.0
    """Sharpens the other photos' votes. Beside soft ones, the labels would teach almost alone."""
    label_weight: float = 1.0
    """Of a labelled photo in teaching, beside its own."""
    random_below: float = 0.1
    """The consistency of labels that were given at random."""
    sure_from: float = 0.7
    """Both witnesses are sure where their shares of a photo's neighbours multiply to this."""
    most_reversed: float = 0.78
    """Even of true corrections, fewer contradict what both witnesses are sure of."""

    # Fleet
    fleet_precision: float = 12.0
    """Of a class's cluster, in units of the variance of all the fleet's photos."""
    clear_clusters: float = 0.15
    """The share of the variance that the classes must explain, for the fleet to count in full."""
    most_oddness: float = 0.06
    """Two cameras are alike up to this offset, as a share of the variance within classes."""
    crowd: float = 1.8
    """A class's mean over fewer photos is one photo's feature, so it is not stored or sent."""

    # Teach
    target_power: float = 2.0
    start_spread: float = 3.0
    """The student starts from the model's logits, at most this large, times its say."""
    extractor_rate: float = 0.0095
    """Adam's step, as a share of a weight's size."""
    bottleneck_rate: float = 0.07
    mimicry: float = 15.0
    """The weight of predicting where the witnesses place a photo."""
    alignment: float = 0.5
    """The weight of equation 3."""
    rehearsal: float = 2.0
    tether: float = 4.0
    """Holds the features to the shipped ones, in a roll that lacks half of the classes."""
    absent_below: float = 3.0
    """A class with this many photos is rehearsed half as much as one with none."""
    class_kept: float = 0.35
    """How much of the distance between the source's classes is taken to survive a new camera."""

    # Judge
    blank_cosine: float = 0.9
    blank_share: float = 0.85
    """A roll is blank if this share of it is that like a made-up blank frame."""
    fewest_photos: float = 50.0
    fewest_outside: float = 10.0
    """Photos or labels that it takes to show a second class."""
    least_variety: float = 0.4
    """How much must remain of the chance that two of the roll's photos have different labels."""
    most_foreign: float = 0.4
    least_consistency: float = 0.55
    least_mending: float = 0.17
    """The disagreement between neighbours that must go, for the root of the share relabelled."""
    least_gain: float = 0.02
    """In agreement with the vote, by which one model beats another."""
    clear_loss: float = 0.1
    """The same, by which one model is worse than another whatever else speaks for it."""
    full_class: float = 10.0
    """A class counts as half learned from this many photos."""
    least_experience: float = 0.65
    """Labels and a fleet replace only a model that did not learn from far more."""

    # Estimate
    witness_worth: float = 12.0
    """The witness's word on a roll is as sure as this many check photos."""
    label_worth: float = 0.5
    """So is each label, which is no random sample."""
