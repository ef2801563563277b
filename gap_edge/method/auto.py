"""The default method: GAP with an estimated prior, voted labels, rehearsal and a guard."""

from gap_edge.bundle.manifest import Draw
from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep
from gap_edge.method import alignment, guard, neighbours, optimizers, student, vote
from gap_edge.method.deploy import infer, shipped_tensors
from gap_edge.method.recipe import Call, Recipe
from gap_edge.method.source import Source

STEP_SIZE = 16
CORRECTION_RATES = (2.0, 0.1)
TAIL_RATE = 1e-3

_SURVEY = (
    Sweep(graph="auto_describe"),
    Run(graph="auto_whiten"),
    Sweep(graph="auto_place"),
    Sweep(graph="auto_search"),
    Run(graph="auto_take_prior", when="has_prior"),
    Run(graph="auto_open_vote"),
    Sweep(graph="auto_mark", over="check", into="shipped."),
)
_VOTE = (Run(graph="auto_weigh"), *[Run(graph="auto_spread")] * vote.HOPS)
_PREPARE = (Run(graph="auto_close_vote"), Run(graph="auto_set_lessons"), Run(graph="auto_prepare"))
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
METHOD = Method(
    blocks=(
        Block(_SURVEY),
        Block(_VOTE, rounds=vote.CAUTIOUS_ROUNDS),
        Block((Run(graph="auto_measure_breadth"),)),
        Block(_VOTE, rounds=vote.BOLD_ROUNDS),
        Block(_PREPARE),
        Block((_LEARN,), rounds="epochs"),
        Block(_JUDGE),
    ),
    verdicts=guard.VERDICTS,
    epochs=5,
    min_photos=neighbours.NEIGHBOURS,
    options=("prior", "check"),
)


def auto(source: Source) -> Recipe:
    shipped = shipped_tensors(source)
    weight = shipped["classifier.weight"]
    classes, features = weight.shape
    tail = dict.fromkeys(source.tail.weights, TAIL_RATE)
    rates = tail | dict(zip(student.WEIGHTS, CORRECTION_RATES, strict=True))
    shared_calls, shared_tensors = alignment.alignment_parts(source.replicator)
    logits = infer(source).pieces
    calls = {
        "infer": infer(source),
        "auto_describe": Call([*logits, neighbours.describe]),
        "auto_whiten": Call([neighbours.whiten]),
        "auto_place": Call([neighbours.place]),
        "auto_search": Call([neighbours.search]),
        "auto_take_prior": Call([vote.take_prior]),
        "auto_open_vote": Call([vote.open_vote]),
        "auto_weigh": Call([vote.weigh]),
        "auto_spread": Call([vote.spread]),
        "auto_measure_breadth": Call([vote.measure_breadth]),
        "auto_close_vote": Call([vote.close_vote]),
        "auto_set_lessons": Call([student.set_lessons]),
        "auto_prepare": Call([guard.prepare]),
        "auto_gradient": Call([source.tail.infer, student.loss], learns=list(rates)),
        "auto_update": optimizers.sgd(rates, dict.fromkeys(tail, "tail_throttle")),
        "auto_fold": Call([student.fold]),
        "auto_label": Call([*logits, guard.label]),
        "auto_mark": Call([*logits, guard.mark]),
        "auto_judge": Call([guard.judge]),
    }
    own_tensors = (
        neighbours.neighbour_tensors(classes, features)
        | vote.vote_tensors(classes)
        | student.student_tensors(weight)
        | guard.guard_tensors(classes)
    )
    return Recipe(
        METHOD,
        shared_calls | calls,
        shipped | shared_tensors | own_tensors,
        alignment.draws(classes) | {"rehearsed_class": Draw((1,), per_photo=True)},
    )
