"""The order of the default method's steps."""

import torch

from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep
from gap_edge.method import alignment, optimizers
from gap_edge.method.auto import confidence, fleet, guard, labels, student, survey, territory, vote
from gap_edge.method.auto.sensitivity import rate_shares
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import Step
from gap_edge.method.auto.verdicts import VERDICTS
from gap_edge.method.deploy import DEPLOY, infer, least_likeness, shipped_tensors, unit_length
from gap_edge.method.gap import tail_rate
from gap_edge.method.recipe import Call, Piece, Recipe
from gap_edge.method.source import Source

REVISION = 2
DEFAULTS = Tuning()
_HOPS = (Run(graph="auto_spread"),) * vote.HOPS
SURVEY = (
    Block(
        (
            Sweep(graph="auto_look"),
            Sweep(graph="auto_mark", over="check", into="shipped."),
            Run(graph="auto_take_labels", when="has_labels"),
        )
    ),
    Block(
        (
            Sweep(graph="auto_project"),
            Run(graph="auto_place"),
            Sweep(graph="auto_search"),
            Run(graph="auto_weigh"),
        ),
        rounds=survey.ROUNDS,
    ),
)
VOTE = (
    Block((Run(graph="auto_take_prior", when="has_prior"), Run(graph="auto_open_vote"), *_HOPS)),
    Block((Run(graph="auto_weigh_evidence"), *_HOPS), rounds=vote.ROUNDS),
)
TEACH = (
    Block((Run(graph="auto_set_lesson"),)),
    Block((Run(graph="auto_descend"),), rounds=student.STEPS),
    Block((Run(graph="auto_fold"), Run(graph="auto_prepare"), Run(graph="auto_vet"))),
)
FLEET = Block(
    (
        Run(graph="auto_propose", when="has_fleet"),
        Sweep(graph="auto_apply_fleet", when="has_fleet"),
        Run(graph="auto_weigh_fleet", when="has_fleet"),
        Run(graph="auto_adopt_fleet", when="from_fleet"),
    )
)
LABELS = (
    Block((Run(graph="auto_set_labels", when="has_labels"),)),
    Block((Run(graph="auto_descend_labels", when="has_labels"),), rounds=labels.STEPS),
    Block((Run(graph="auto_fold_labels", when="has_labels"),)),
)
MARK_OUT = Block(
    (
        Sweep(graph="auto_gather"),
        Run(graph="auto_contribute"),
        Sweep(graph="auto_compare"),
        Run(graph="auto_mark_out"),
        Sweep(graph="auto_note"),
    )
)
ALIGN = Block(
    (
        Epoch(
            graph="auto_gradient",
            updates=("auto_update", *alignment.UPDATES),
            step_size=confidence.STEP_SIZE,
            min_steps=40,
            curves=("extractor_loss", "discriminator_loss"),
        ),
    ),
    rounds="epochs",
)
JUDGE = Block(
    (
        Run(graph="auto_close_alignment"),
        Sweep(graph="auto_label", into="adapted."),
        Sweep(graph="auto_label", into="previous.", weights="previous", when="has_previous"),
        Sweep(graph="auto_mark", over="check", into="adapted."),
        Sweep(
            graph="auto_mark",
            over="check",
            into="previous.",
            weights="previous",
            when="check_previous",
        ),
        Run(graph="auto_tally", when="has_labels"),
        Run(graph="auto_judge"),
    )
)


def auto(source: Source, tuning: Tuning = DEFAULTS) -> Recipe:
    align = [ALIGN] * tuning.aligns
    method = Method(
        (*SURVEY, *VOTE, *TEACH, FLEET, *LABELS, MARK_OUT, *align, JUDGE),
        VERDICTS,
        epochs=2 if source.tail.weights else 1,
        min_photos=survey.MIN_PHOTOS,
        options=("prior", "check"),
        revision=REVISION,
        takes_labels=True,
        contributes=fleet.CONTRIBUTES,
    )
    shipped = shipped_tensors(source)
    classes, features = shipped["classifier.weight"].shape
    shared_calls, shared_tensors = alignment.alignment_parts(source.replicator)
    own_tensors = {
        "blanks": unit_length(source.features(source.blanks)),
        "junk_likeness": least_likeness(source),
        # With two classes, a head's rows say which class a photo is nearer, and not how near.
        "likeness_tells": torch.tensor(1 - 2 / classes if source.centroids is None else 1.0),
        **survey.survey_tensors(tuning, features),
        **vote.vote_tensors(classes),
        **labels.label_tensors(),
        **fleet.fleet_tensors(classes, features),
        **guard.guard_tensors(source),
        "class_sums": torch.zeros(classes, features),
    }
    return Recipe(
        method,
        shared_calls | _calls(source, tuning),
        shipped | shared_tensors | own_tensors,
        alignment.draws(classes),
    )


def _calls(source: Source, tuning: Tuning) -> dict[str, Call]:
    pieces: dict[Step, Piece] = {}

    def tuned(*steps: Step) -> list[Piece]:
        return [pieces.setdefault(step, step(tuning)) for step in steps]

    def whole(*steps: Step, keeps: tuple[str, ...] = ()) -> Call:
        return Call(tuned(*steps), keeps=keeps)

    def by_batch(step: Step) -> Call:
        return Call([source.tail.infer, *DEPLOY, *tuned(step)])

    tail = {name: tail_rate(True) * share for name, share in rate_shares(source).items()}
    rates = tail | {"model.boost": confidence.RATE}
    return {
        "infer": infer(source),
        "auto_look": by_batch(survey.look),
        "auto_take_labels": whole(labels.take_labels),
        "auto_project": by_batch(survey.project),
        "auto_place": whole(survey.place),
        "auto_search": whole(survey.search),
        "auto_weigh": whole(survey.weigh),
        "auto_take_prior": whole(vote.take_prior),
        "auto_open_vote": whole(vote.open_vote),
        "auto_spread": whole(vote.spread),
        "auto_weigh_evidence": whole(vote.count, vote.weigh_evidence),
        "auto_set_lesson": whole(
            vote.count,
            confidence.open_alignment,
            student.set_lesson,
            keeps=("members", "prior", "bias", "target_weights", "tail_throttle"),
        ),
        "auto_descend": whole(student.descend),
        "auto_fold": whole(student.fold),
        "auto_prepare": whole(guard.prepare),
        "auto_vet": whole(
            guard.screen,
            guard.locate,
            guard.measure,
            guard.vet,
            keeps=("blank", "unrecognised", "unshifted"),
        ),
        "auto_propose": whole(fleet.propose),
        "auto_apply_fleet": by_batch(fleet.apply),
        "auto_weigh_fleet": whole(fleet.vote, fleet.place, fleet.choose, keeps=("fleet.votes",)),
        "auto_adopt_fleet": whole(fleet.adopt),
        "auto_set_labels": whole(labels.appraise, labels.set_lesson, keeps=("fair", "error")),
        "auto_descend_labels": whole(labels.descend),
        "auto_fold_labels": whole(labels.fold),
        "auto_gather": by_batch(territory.gather),
        "auto_contribute": whole(fleet.contribute),
        "auto_compare": by_batch(territory.compare),
        "auto_mark_out": whole(territory.mark_out),
        "auto_note": by_batch(confidence.note),
        "auto_gradient": Call([source.tail.infer, confidence.loss], learns=list(rates)),
        "auto_update": optimizers.sgd(rates, dict.fromkeys(tail, "tail_throttle")),
        "auto_close_alignment": whole(confidence.close_alignment),
        "auto_label": by_batch(guard.label),
        "auto_mark": by_batch(guard.mark),
        "auto_tally": whole(guard.tally),
        "auto_judge": Call(
            [
                alignment.sample_replicas,
                *tuned(guard.measure, guard.contrast, guard.judge, guard.summarise),
            ],
            keeps=("sampled_replicas", "verdict", "consistency", "gain", "splits"),
        ),
    }
