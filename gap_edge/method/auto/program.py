"""The order of the default method's steps."""

from collections.abc import Sequence

import torch

from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep
from gap_edge.method import alignment, optimizers
from gap_edge.method.auto import estimate, fleet, judge, labels, survey, teach, vote
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import Step
from gap_edge.method.auto.verdicts import VERDICTS
from gap_edge.method.deploy import answer, examine, infer, junk_likeness, shipped_tensors
from gap_edge.method.recipe import Call, Piece, Recipe
from gap_edge.method.source import Source

DEFAULTS = Tuning()
_PLACE = (Run(graph="auto_place"), Sweep(graph="auto_search"), Run(graph="auto_weigh"))
SURVEY = (
    Block(
        (
            Sweep(graph="auto_look"),
            Sweep(graph="auto_mark", over="check", into="shipped."),
            Run(graph="auto_take_labels", when="has_labels"),
        )
    ),
    Block(_PLACE, rounds=2),
    Block((Run(graph="auto_apportion"), *_PLACE, Run(graph="auto_screen"))),
)
VOTE = (
    Block(
        (
            Run(graph="auto_weigh_fleet", when="has_fleet"),
            Run(graph="auto_adopt_fleet", when="from_fleet"),
            Run(graph="auto_take_prior", when="has_prior"),
            Run(graph="auto_open_vote"),
        )
    ),
    Block((Run(graph="auto_count"),), rounds=8),
    Block(
        (
            Run(graph="auto_vet"),
            Sweep(graph="auto_label", into="previous.", weights="previous", when="has_previous"),
            Run(graph="auto_weigh_labels", when="has_labels"),
        )
    ),
    Block((Run(graph="auto_spread_labels", when="has_labels"),), rounds=2),
    Block((Run(graph="auto_set_lesson"), Run(graph="auto_plan"))),
)


def _epochs(when: str, min_steps: int) -> Block:
    epoch = Epoch(
        graph="auto_gradient",
        when=when,
        updates=("auto_update", *alignment.UPDATES),
        step_size=16,
        min_steps=min_steps,
        curves=("extractor_loss", "discriminator_loss"),
    )
    return Block((epoch,), rounds="epochs")


TEACH = (
    # A vote is smooth and soon learned. Each label must be met, however odd its photo.
    _epochs("teaches_labels", min_steps=66),
    _epochs("teaches_vote", min_steps=33),
    Block(
        (
            Run(graph="auto_fold", when="teaches"),
            Sweep(graph="auto_gather", when="renews"),
            Run(graph="auto_remember"),
        )
    ),
)
JUDGE = Block(
    (
        Sweep(graph="auto_label", into="adapted.", when="renews"),
        Sweep(graph="auto_label", into="adapted.", weights="previous", when="settled"),
        Run(graph="auto_mark_out"),
        Sweep(graph="auto_mark", over="check", into="adapted."),
        Sweep(
            graph="auto_mark",
            over="check",
            into="previous.",
            weights="previous",
            when="check_previous",
        ),
        Run(graph="auto_judge"),
    )
)
METHOD = Method(
    (*SURVEY, *VOTE, *TEACH, JUDGE),
    VERDICTS,
    epochs=3,
    min_photos=survey.MIN_PHOTOS,
    options=("prior", "check"),
    revision=3,
    takes_labels=True,
    contributes=fleet.CONTRIBUTES,
)


def auto(source: Source, tuning: Tuning = DEFAULTS) -> Recipe:
    shipped, surveying = shipped_tensors(source), survey.survey_tensors(tuning, source)
    classes, features = shipped["classifier.weight"].shape
    points = surveying["basis"].shape[1] + surveying["witness.basis"].shape[1]
    student = teach.student_tensors(classes, features, points)
    shared_calls, shared_tensors = alignment.alignment_parts(source.replicator)
    # What holds unless the user gives a prior, a check set or labels, which old hosts cannot.
    untold = {name: torch.zeros(classes) for name in ("told_shares", "ruled_out")}
    untold |= {f"{name}.right": torch.zeros(()) for name in ("shipped", "adapted", "previous")}
    untold["shipped.marked"] = torch.zeros(())
    own = {
        "has_labels": torch.tensor(False),
        "contradict": torch.tensor(False),
        "junk_likeness": junk_likeness(source),
        "class_sums": torch.zeros(classes, features),
        **fleet.fleet_tensors(classes, features + len(surveying["witness.basis"])),
        **optimizers.STUDENT.tensors({**source.tail.weights, **student}),
    }
    tensors = shipped | shared_tensors | surveying | student | untold | own
    return Recipe(
        METHOD,
        shared_calls | _calls(source, tuning),
        tensors,
        alignment.draws(classes) | teach.DRAWS,
    )


def _calls(source: Source, tuning: Tuning) -> dict[str, Call]:
    def call(*steps: Step, after: Sequence[Piece] = (), keeps: Sequence[str] = ()) -> Call:
        """It leaves what all of its steps make."""
        pieces = [*after, *(step(tuning) for step in steps)]
        return Call(pieces, keeps=[*keeps, *(name for step in steps for name in step.writes)])

    deployed, rates = infer(source), teach.rates(tuning, source)
    extractor, model = (source.unpack, source.infer), (source.unpack, source.infer, examine, answer)
    witness = survey.testify if source.witness else survey.repeat
    return {
        "infer": deployed,
        "auto_look": call(survey.look, witness, after=model),
        "auto_take_labels": call(labels.take_labels),
        "auto_place": call(survey.place),
        "auto_search": call(survey.search),
        "auto_weigh": call(survey.weigh),
        "auto_apportion": call(survey.apportion),
        "auto_screen": call(judge.screen, judge.recognise),
        "auto_weigh_fleet": call(fleet.propose, fleet.choose),
        "auto_adopt_fleet": call(fleet.adopt),
        "auto_take_prior": call(vote.take_prior),
        "auto_open_vote": call(vote.open_vote),
        "auto_count": call(vote.count),
        "auto_vet": call(judge.vet),
        "auto_weigh_labels": call(labels.choose_base, labels.weigh_previous, labels.doubt),
        "auto_spread_labels": call(labels.spread),
        "auto_set_lesson": call(
            fleet.contribute, teach.set_targets, teach.set_start, teach.set_rehearsal
        ),
        "auto_plan": call(teach.count_photos, judge.plan),
        "auto_gradient": Call([*extractor, teach.loss(tuning)], learns=list(rates)),
        "auto_update": optimizers.STUDENT.update(rates, optimizers.rise_and_fall),
        "auto_fold": call(teach.fold),
        "auto_gather": call(teach.gather, after=extractor),
        "auto_remember": call(teach.remember),
        "auto_label": call(judge.label, after=model),
        "auto_mark_out": call(judge.mark_out),
        "auto_mark": call(judge.mark, after=model),
        "auto_judge": call(
            judge.summarise,
            judge.compare,
            judge.judge,
            estimate.estimate,
            after=[alignment.sample_replicas],
            keeps=["sampled_replicas"],
        ),
    }
