"""Gather what an adapted folder knows, and fill the page with it."""

import base64
from pathlib import Path, PureWindowsPath
from statistics import fmean

import jinja2

from gap_edge.errors import InputError
from gap_edge.progress import OnProgress
from gap_edge.report import changes, charts
from gap_edge.report.scores import Scores, score
from gap_edge.report.thumbnails import thumbnails
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.folder.predictions import Predictions
from gap_edge.runtime.folder.record import HEADLINES, Record
from gap_edge.storage import StrPath, replacing

MOST_SKIPPED = 500


def write_report(
    model: StrPath = "adapted",
    out: StrPath = "report.html",
    *,
    labelled: StrPath | None = None,
    bundle: StrPath | None = None,
    embed_photos: StrPath | None = None,
    on_progress: OnProgress | None = None,
) -> tuple[Record, Scores | None]:
    """`labelled` adds the accuracy of the model in use, and `bundle` that of the shipped one.

    The page holds no photo unless `embed_photos` names the roll's folder.
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so it cannot be {out}. End --out in .html.")
    if bundle is not None and labelled is None:
        raise InputError("--bundle is there to be scored. Give --labelled too.")
    folder = OutputFolder(model)
    record = folder.read_record() if folder.path.is_dir() else None
    if record is None:
        raise InputError(
            f"{model} is not a folder with a finished run. Let `gap-edge adapt` finish, or name "
            "an adapted folder with --model."
        )
    predictions, in_use = folder.read_predictions(), folder.in_use()
    roll = _about_the_roll(predictions, embed_photos) if predictions else None
    scores = None if labelled is None else score(labelled, model, bundle, record, on_progress)
    page = _template().render(
        record=record,
        headline=HEADLINES[record.outcome],
        replaced=in_use is not None and in_use.sha256 != record.model_sha256,
        scores=scores,
        shares=changes.class_shares(record, predictions),
        roll=roll,
        curves={name: charts.curve(values) for name, values in record.curves.items()},
        skipped=record.skipped[:MOST_SKIPPED],
    )
    with replacing(Path(out)) as file:
        file.write(page.encode())
    return record, scores


def _about_the_roll(predictions: Predictions, photos: StrPath | None) -> dict[str, object]:
    changed = changes.changes(predictions)
    shown = changes.shown(changed)
    names = [change.photo for change in shown]
    return {
        "thumbnails": {} if photos is None else thumbnails(names, photos),
        "changed": len(changed),
        "shown": shown,
        "moves": changes.commonest_moves(changed),
        "confidence_before": fmean(predictions.before.confidence),
        "confidence_after": fmean(predictions.after.confidence),
        "confidence_chart": charts.confidence(predictions),
        "maps": charts.posterior_maps(predictions),
        "mapped": len(predictions.after.posteriors),
    }


def _percent(share: float, places: int = 1) -> str:
    return f"{share:.{places}%}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gap_edge.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "count": "{:,}".format,
        "percent": _percent,
        # Reports get shared, and a whole path names its user. This class splits at both slashes.
        "file_name": lambda path: PureWindowsPath(path).name,
    }
    return environment.get_template("page.html")
