"""The default method: GAP with an estimated prior, voted labels, rehearsal and a guard."""

import msgspec

from gap_edge.bundle.manifest import Draw
from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep
from gap_edge.method import alignment, guard, neighbours, optimizers, prior, student, vote
from gap_edge.method.deploy import infer, shipped_tensors
from gap_edge.method.recalibration import recalibration_parts
from gap_edge.method.recipe import Call, Recipe
from gap_edge.method.sensitivity import rate_shares
from gap_edge.method.source import Source

STEP_SIZE = 16
CORRECTION_RATES = (0.3, 0.1)
"""For its weight and its bias."""
TAIL_RATE = 1e-3

_SURVEY = (
    Sweep(graph="auto_describe"),
    Run(graph="auto_whiten"),
    Sweep(graph="auto_place"),
    Sweep(graph="auto_search"),
    Run(graph="auto_open_vote"),
)
_RECALIBRATE = Epoch(
    graph="auto_observe", updates=("auto_recalibrate",), step_size=STEP_SIZE, min_steps=32
)
_VOTE = (Run(graph="auto_weigh"), *[Run(graph="auto_spread")] * vote.HOPS)
_LEARN = Epoch(
    graph="auto_gradient",
    updates=("auto_update", *alignment.UPDATES),
    step_size=STEP_SIZE,
    min_steps=40,
    curves=("extractor_loss", "discriminator_loss"),
)
_JUDGE = (
    Run(graph="auto_fold"),
    Sweep(graph="auto_label", into="adapted."),
    Sweep(graph="auto_label", into="previous.", weights="previous", when="has_previous"),
    Sweep(graph="auto_mark", over="check", into="adapted."),
    Sweep(
        graph="auto_mark", over="check", into="previous.", weights="previous", when="check_previous"
    ),
    Run(graph="auto_judge"),
)


def program(has_statistics: bool) -> Method:
    """A tail with BatchNorm is recalibrated, after which the roll is surveyed again."""
    told = (
        Run(graph="auto_take_prior", when="has_prior"),
        Sweep(graph="auto_mark", over="check", into="shipped."),
    )
    again = (_RECALIBRATE, *_SURVEY) if has_statistics else ()
    if_broad = [msgspec.structs.replace(stage, when="is_broad") for stage in again]
    return Method(
        blocks=(
            Block((*told, *_SURVEY)),
            Block(_VOTE, rounds=vote.CAUTIOUS_ROUNDS),
            Block((Run(graph="auto_measure_breadth"), Run(graph="auto_prepare"), *if_broad)),
            Block(_VOTE, rounds=vote.BOLD_ROUNDS),
            Block((Run(graph="auto_estimate_prior"), Run(graph="auto_set_lessons"))),
            Block((_LEARN,), rounds="epochs"),
            Block(_JUDGE),
        ),
        verdicts=guard.VERDICTS,
        epochs=4,
        min_photos=neighbours.NEIGHBOURS,
        options=("prior", "check"),
    )


def auto(source: Source) -> Recipe:
    shipped = shipped_tensors(source)
    weight = shipped["classifier.weight"]
    classes, features = weight.shape
    tail = {name: TAIL_RATE * share for name, share in rate_shares(source).items()}
    rates = tail | dict(zip(student.WEIGHTS, CORRECTION_RATES, strict=True))
    shared_calls, shared_tensors = alignment.alignment_parts(source.replicator)
    logits = infer(source).pieces
    calls = {
        "infer": infer(source),
        "auto_describe": Call([*logits, neighbours.describe]),
        "auto_whiten": Call([neighbours.whiten]),
        "auto_place": Call([neighbours.place]),
        "auto_search": Call([neighbours.search]),
        "auto_take_prior": Call([prior.take_prior]),
        "auto_open_vote": Call([vote.open_vote]),
        "auto_weigh": Call([vote.weigh]),
        "auto_spread": Call([vote.spread]),
        "auto_measure_breadth": Call([vote.measure_breadth]),
        "auto_estimate_prior": Call([prior.estimate_prior]),
        "auto_set_lessons": Call([student.set_lessons]),
        "auto_prepare": Call([guard.prepare]),
        "auto_gradient": Call([source.tail.infer, student.loss], learns=list(rates)),
        "auto_update": optimizers.sgd(rates, dict.fromkeys(tail, "tail_throttle")),
        "auto_fold": Call([student.fold]),
        "auto_label": Call([*logits, guard.label]),
        "auto_mark": Call([*logits, guard.mark]),
        "auto_judge": Call([alignment.sample_replicas, guard.judge], keeps=["sampled_replicas"]),
    }
    own_tensors = (
        neighbours.neighbour_tensors(classes, features)
        | vote.vote_tensors(classes)
        | student.student_tensors(weight)
        | guard.guard_tensors(classes)
    )
    if source.tail.statistics:
        norm_calls, norm_tensors = recalibration_parts(source.tail)
        calls, own_tensors = calls | norm_calls, own_tensors | norm_tensors
    return Recipe(
        program(bool(source.tail.statistics)),
        shared_calls | calls,
        shipped | shared_tensors | own_tensors,
        alignment.draws(classes) | {"rehearsed_class": Draw((1,), per_photo=True)},
    )
