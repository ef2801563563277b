"""Write MNIST and USPS as folders of PNG files, as the paper benchmark reads them.

python -m benchmarks.paper.digits benchmark-runs/digits
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks.paper.study import TEST
from benchmarks.rolls.pictures import DIGITS, digit_arrays
from gap_edge.demo.digits import save

# SHOT, whose protocol the paper follows, divides USPS into 7,438 and 1,860 images.
RESPLIT_TEST = 1860


def sets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for domain in DIGITS:
        yield domain, *digit_arrays(domain, "train")
        yield domain + TEST, *digit_arrays(domain, "test")
    splits = zip(digit_arrays("usps", "train"), digit_arrays("usps", "test"), strict=True)
    images, labels = map(np.concatenate, splits)
    test, rest = np.split(np.random.default_rng(0).permutation(len(labels)), [RESPLIT_TEST])
    yield "usps-resplit", images[rest], labels[rest]
    yield "usps-resplit" + TEST, images[test], labels[test]


@click.command(help=__doc__)
@click.argument("out", type=click.Path(path_type=Path))
def main(out: Path) -> None:
    for name, images, labels in sets():
        save(zip(map(Image.fromarray, images), labels, strict=True), out / name, labelled=True)


if __name__ == "__main__":
    main()
