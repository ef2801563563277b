"""Every tuned number of the default method. An ablation is another value of this object."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LabelTuning:
    slips: float = 0.08
    """The share of labels that may disagree with the model and show no error of its own."""
    slips_at_source: float = 0.25
    """The same on photos like the source's, where a few labels have little to add to its many."""
    noise: float = 0.1
    """The share of labels that are taken to be wrong."""
    penalty: float = 0.02
    """On the correction's squared weights. It is divided by the square of the model's error."""
    least_error: float = 0.05
    cheapening: float = 20.0
    """How much less the roll's strong directions are penalised."""
    constant_cost: float = 10.0
    """The penalty on a change to all photos alike, which is a change of prior."""
    anchor: float = 15.0
    """Under corrections, a consistent model's answers on the roll weigh as this many labels."""
    least_anchor: float = 0.1
    reliance: float = 1.2
    """The factor on the logits of a model that the labels show no error of."""
    doubt: float = 1 / 3
    """How fast that falls, with the error and the labels for each class."""
    leeway: float = 1.5
    """How far the labels may then move it."""


@dataclass(frozen=True)
class FleetTuning:
    precision: float = 12.0
    """Of a class's cluster, in units of the variance of all the fleet's photos."""
    clear_clusters: float = 0.15
    """The share of the variance that the classes must explain, for the fleet to count in full."""


@dataclass(frozen=True)
class Tuning:
    width: int = 128
    """Principal directions in which photos are placed."""
    whitening: float = 1.5
    """How much the strongest directions, which follow light and background, are damped in links."""
    neighbours: int = 10
    own_voice: float = 0.5
    """A photo's own weight in the vote, beside neighbours that weigh up to 1 each."""
    copy_similarity: float = 0.8
    """From here on, two photos start to count as one."""
    foreign_below: float = 0.42
    """A photo is foreign if it resembles a class by less than this share of the roll's best."""

    margin_spread: float = 1.1
    """Logits are scaled until the first class's lead has this standard deviation."""
    sharpness: float = 3.0
    """The power to which votes and similarities are raised."""
    bias_doubt: float = 3.5
    """With this many classes beyond the first, half of the mean logit counts as camera bias."""
    prior_weight: float = 1.25
    cluster_weight: float = 0.7
    shrinkage: float = 4.0
    """Added to the variance within classes, in units of the roll's mean variance."""
    least_share: float = 0.02
    """Added to each class's share, so that no class is ever ruled out."""

    strength: float = 0.5
    """The student corrects logits softened by this factor, so its work counts for this much."""
    penalty: float = 0.1
    """On the correction's squared weights, against the sum of the photos' losses."""
    prior_kept: float = 0.3
    """How much of the roll's class mix the model goes on expecting."""
    reach: float = 2.0
    """The correction has half its effect this many standard deviations outside the roll."""

    least_consistency: float = 0.6
    """Also the share of the roll that must not be foreign, and that makes a class dominant."""
    least_gain: float = 0.35
    """The share of its rival's disagreements between neighbours that a model must remove."""
    least_variety: float = 0.4
    """How much must remain of the chance that two of the roll's photos have different labels."""
    most_oddness: float = 0.06
    """A camera is the source's, or the fleet's, up to this share of the variance within classes."""
    fewest_photos: float = 50.0
    """Distinct ones, of which a fifth must be outside the commonest class."""

    labels: LabelTuning = LabelTuning()
    fleet: FleetTuning = FleetTuning()
    aligns: bool = True
    """False leaves out equation 3."""
