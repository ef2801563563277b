"""Measure the peak memory of `gap-edge adapt`, as `python -m benchmarks.memory COMMAND`."""

import re
import shutil
import tempfile
from pathlib import Path

import click
from PIL import Image

from benchmarks.commands import Ran, run
from gap_edge.photos import find_photos

TWELVE_MEGAPIXELS = (4032, 3024)
bundle_argument = click.argument("bundle", type=click.Path(exists=True, path_type=Path))
photos_argument = click.argument("photos", type=click.Path(exists=True, path_type=Path))


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))
    (context.obj / "roll").mkdir()


def adapt(work: Path, bundle: Path, *options: object, out: str = "", check: bool = True) -> Ran:
    """With an empty cache."""
    with tempfile.TemporaryDirectory(dir=work) as fresh:
        places = ("--out", work / (out or fresh), "--cache-dir", tempfile.mkdtemp(dir=work))
        return run(
            "adapt", "--images", work / "roll", "--bundle", bundle, *places, *options, check=check
        )


def enlarge(photos: Path, work: Path, count: int) -> None:
    every = find_photos(photos)
    for index, photo in enumerate(every[:: max(len(every) // count, 1)][:count]):
        with Image.open(photo) as image:
            large = image.resize(TWELVE_MEGAPIXELS, Image.Resampling.BILINEAR)
        large.save(work / "roll" / f"{index}.jpg", quality=92)


@main.command()
@bundle_argument
@photos_argument
@click.option("--count", default=64, show_default=True)
@click.option("--limit", "limits", multiple=True, default=["300MB"], show_default=True)
@click.pass_obj
def peaks(work: Path, bundle: Path, photos: Path, count: int, limits: tuple[str, ...]) -> None:
    """On PHOTOS enlarged to 12 MP: by default, over an adapted model, and under limits."""
    enlarge(photos, work, count)
    predicting = run("predict", "--images", work / "roll", "--model", bundle).peak_mb
    default = adapt(work, bundle).peak_mb
    click.echo(f"default: {default:.0f} MB, {default / predicting:.2f} of predict's")
    # One epoch stands for all, as each allocates the same.
    published = adapt(work, bundle, "--epochs", 1, "--method", "gap", out="used")
    click.echo(f"--method gap: {published.peak_mb:.0f} MB")
    again = adapt(work, bundle, out="used")
    click.echo(f"default, with an adapted model in use: {again.peak_mb:.0f} MB")
    refused = adapt(work, bundle, "--memory-limit", "1MB", check=False)
    (least,) = re.findall(r"--memory-limit (\d+MB)", refused.messages)
    click.echo(f"--memory-limit 1MB: refused in {refused.seconds:.1f} s, naming {least}")
    for limit in (least, *limits):
        ran = adapt(work, bundle, "--memory-limit", limit, out="used", check=False)
        ending = f"{ran.peak_mb:.0f} MB" if ran.result else "refused"
        click.echo(f"--memory-limit {limit}, with an adapted model in use: {ending}")


@main.command()
@bundle_argument
@photos_argument
@click.pass_obj
def growth(work: Path, bundle: Path, photos: Path) -> None:
    """From PHOTOS to ten copies of each, with sampling off."""
    runs = []
    for copies in (1, 10):
        for index, photo in enumerate(find_photos(photos) * copies):
            shutil.copyfile(photo, work / "roll" / f"{index}{photo.suffix}")
        runs.append(adapt(work, bundle, "--max-images", 0))
        click.echo(
            f"{runs[-1].result['images']}: {runs[-1].seconds:.1f} s, {runs[-1].peak_mb:.0f} MB"
        )
    few, many = runs
    click.echo(f"time x{many.seconds / few.seconds:.1f}, memory x{many.peak_mb / few.peak_mb:.2f}")


if __name__ == "__main__":
    main()
