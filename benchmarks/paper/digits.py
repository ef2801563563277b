"""Write MNIST and USPS as folders of PNG files, as the paper benchmark reads them.

python -m benchmarks.paper.digits benchmark-runs/digits
"""

from pathlib import Path

import click
from PIL import Image

from benchmarks.paper.study import TEST
from benchmarks.rolls.pictures import DIGITS, digit_arrays
from gap_edge.demo.digits import save


@click.command(help=__doc__)
@click.argument("out", type=click.Path(path_type=Path))
def main(out: Path) -> None:
    for domain in DIGITS:
        for split, suffix in (("train", ""), ("test", TEST)):
            images, labels = digit_arrays(domain, split)
            digits = zip(map(Image.fromarray, images), labels, strict=True)
            save(digits, out / f"{domain}{suffix}", labelled=True)


if __name__ == "__main__":
    main()
