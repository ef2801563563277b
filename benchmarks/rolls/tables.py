"""The grid's results, as the Markdown tables of docs/results.md."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from benchmarks.rolls import folds, methods
from benchmarks.rolls.folds import gain
from benchmarks.rolls.foreign import SHARES, THRESHOLDS
from benchmarks.rolls.kinds import KINDS
from benchmarks.rolls.log import Run

SUMMARY = (
    "Runs",
    "Adopted",
    "Shipped",
    "Gain",
    "Recall",
    "Lose > 1",
    "Lose > 3",
    "Worst",
    "Rare lost",
)


def report(runs: Sequence[Run]) -> str:
    ours = _where(runs, method="auto")
    plain = [run for run in ours if "share" not in run]
    sections = {
        f"Families, with thresholds from the others. All choose {folds.choose(ours)}": _folds(ours),
        "Families": by(plain, "family"),
        "Kinds of roll": by(sorted(plain, key=lambda run: KINDS.index(run["kind"])), "kind"),
        "Recall of classes that the roll lacked, after adopting": _absent(plain),
        "Other cameras, by model": by(_healthy(plain), "family", "recipe"),
        "Rivals": _rivals(runs),
        "Rolls with foreign photos": by([run for run in ours if run.get("share")], "share", "kind"),
        "Confidence": _confidence(
            {f"{share:.0%}": _where(runs, method=methods.ALIGNED, share=share) for share in SHARES}
            | {"All": _where(runs, method=methods.ALIGNED)}
            | {"All, no equation 3": [run for run in ours if "share" in run]}
        ),
        "Ablation": _ablation(runs),
        "Class mix on parking rolls that end over 90% right": _class_mix(plain),
    }
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in sections.items())


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def by(runs: Sequence[Run], *keys: str) -> str:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(", ".join(str(run[key]) for key in keys), []).append(run)
    return _summaries(groups | {"All": list(runs)})


def _summaries(groups: dict[str, list[Run]]) -> str:
    return markdown(
        ["", *SUMMARY], ([name, *_summary(runs)] for name, runs in groups.items() if runs)
    )


def _summary(runs: Sequence[Run]) -> list[object]:
    """A rare class is lost if its recall falls by over half."""
    gains = [gain(run) for run in runs]
    rare = [run for run in runs if "rare" in run["before"]]
    return [
        len(runs),
        sum(run["adopted"] for run in runs),
        fmean(run["before"]["accuracy"] for run in runs),
        fmean(gains),
        fmean(gain(run, "recall") for run in runs),
        *(sum(each < -limit for each in gains) for limit in (1, 3)),
        min(gains),
        sum(gain(run, "rare") < -run["before"]["rare"] / 2 for run in rare),
    ]


def _folds(runs: Sequence[Run]) -> str:
    groups = {}
    for family in dict.fromkeys(run["family"] for run in runs):
        thresholds, judged = folds.held_out(runs, family)
        groups[f"{family} {thresholds}"] = [run for run in judged if "share" not in run]
    return _summaries(groups | {"All": [run for group in groups.values() for run in group]})


def _rivals(runs: Sequence[Run]) -> str:
    shared = _on_rolls_of(runs, methods.RIVALS[0])
    whole = _where(shared, kind="full")
    sorts = {
        "whole rolls": _healthy(whole),
        "90/10": _where(shared, kind="90/10"),
        **{
            f"{family} under faults": [
                run for run in _where(whole, family=family) if "+" in run["camera"]
            ]
            for family in ("parking", "office", "digits")
        },
    }
    names = ("auto", *methods.RIVALS)
    return _summaries(
        {
            f"{sort}, {name}": _where(own, method=name)
            for sort, own in sorts.items()
            for name in names
        }
    )


def _ablation(runs: Sequence[Run]) -> str:
    shared = _on_rolls_of(runs, next(iter(methods.ABLATIONS)))
    groups = {name: _where(shared, method=name) for name in ("auto", *methods.ABLATIONS)}
    return _summaries(groups | {"no guard": [run | {"adopted": True} for run in groups["auto"]]})


def _confidence(groups: dict[str, list[Run]]) -> str:
    """Precision pools the later photos of known classes, with each run counting alike."""

    def column(runs: Sequence[Run]) -> dict[str, object]:
        def means(score: str) -> tuple[float, float]:
            before = fmean(run["before"][score] for run in runs)
            return before, before + fmean(gain(run, score) for run in runs)

        changes = {
            score: means(score)
            for score in ("confidence AUROC", "false triggers", "accepted at 0.9")
        }
        for t in THRESHOLDS:
            (right, new_right), (taken, new_taken) = (
                means(f"right at {t}"),
                means(f"accepted at {t}"),
            )
            changes[f"precision at {t}"] = 100 * right / taken, 100 * new_right / new_taken
        aurocs = [gain(run, "confidence AUROC") for run in runs]
        triggers = [gain(run, "false triggers") for run in runs]
        rising = sum(trigger > 2 for trigger in triggers)
        return {
            "runs": len(runs),
            "judged foreign": 100 * fmean(run["foreign_share"] for run in runs),
            "known AUROC": means("known AUROC")[1],
            **{name: "{:.1f} → {:.1f}".format(*pair) for name, pair in changes.items()},
            "AUROC falls > 2 (worst)": f"{sum(a < -2 for a in aurocs)} ({min(aurocs):.1f})",
            "false triggers rise > 2 (worst)": f"{rising} ({max(triggers):.1f})",
        }

    columns = {name: column(runs) for name, runs in groups.items() if runs}
    rows = next(iter(columns.values()), {})
    return markdown(["", *columns], ([row, *(c[row] for c in columns.values())] for row in rows))


def _absent(runs: Sequence[Run]) -> str:
    rows = []
    for family in dict.fromkeys(run["family"] for run in runs):
        own = _where(runs, family=family, adopted=True)
        if gains := [gain(run, "absent") for run in own if "absent" in run["before"]]:
            rows.append([family, len(gains), fmean(gains), min(gains)])
    return markdown(["", "Runs", "Gain", "Worst"], rows)


def _class_mix(runs: Sequence[Run]) -> str:
    good = [r for r in _where(runs, family="parking") if r["before"]["accuracy"] + gain(r) > 90]
    errors = [100 * run["mix_error"] for run in good] or [0.0]
    row = [len(good), fmean(errors), max(errors), sum(error > 10 for error in errors)]
    return markdown(["Runs", "Mean error, %", "Worst", "Over 10"], [row])


def _healthy(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run["shifted"] and "+" not in run["camera"]]


def _on_rolls_of(runs: Sequence[Run], method: str) -> list[Run]:
    rolls = {run["roll"] for run in _where(runs, method=method)}
    return [run for run in runs if run["roll"] in rolls]


def _where(runs: Sequence[Run], **wanted: object) -> list[Run]:
    return [run for run in runs if wanted.items() <= run.items()]


def _cell(value: object) -> str:
    return f"{round(value, 1) + 0:.1f}" if isinstance(value, float) else str(value)
