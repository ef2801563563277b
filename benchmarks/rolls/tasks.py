"""Which model meets which camera, in each family of data."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from benchmarks.rolls.models import Model
from benchmarks.rolls.pictures import FAULTS

LOTS = ("cnrpark_A", "cnrpark_B", "pklot_ufpr04_space1", "aerial")
# Some that are easy to tell apart, and some that are not.
SUBSETS = (
    ("desktop_computer", "monitor"),
    ("pen", "ruler"),
    ("bike_helmet", "headphones"),
    ("calculator", "mobile_phone", "phone"),
    ("bookcase", "file_cabinet", "letter_tray"),
    ("back_pack", "bottle", "desk_lamp", "mug", "speaker"),
    ("printer", "projector", "punchers", "stapler", "tape_dispenser"),
)


@dataclass(frozen=True)
class Task:
    family: str
    model: Model
    camera: str

    @cached_property
    def labels(self) -> np.ndarray:
        return self.model.labels(self.camera)

    def __str__(self) -> str:
        return f"{self.model} on {self.camera}"


def _tasks(family: str, recipes: str, origin: str, *cameras: str) -> list[Task]:
    return [
        Task(family, Model(recipe, origin), camera)
        for recipe, camera in product(recipes.split(), cameras)
    ]


def _under_faults(camera: str) -> list[str]:
    return [f"{camera}+{fault}" for fault in FAULTS]


TASKS = (
    *_tasks("parking", "train", "cnrpark_A", *LOTS, *_under_faults("cnrpark_B")),
    *_tasks("parking", "train tuned-resnet", "cnrpark_B", *LOTS),
    *_tasks("parking", "train tuned", "aerial", *LOTS),
    *_tasks("parking", "paper", "cnrpark_B", *LOTS[::2], "aerial"),
    *_tasks("parking", "paper", "aerial", "cnrpark_B"),
    *_tasks("parking", "car-park", "cnrpark_A", *LOTS[1:], *_under_faults("cnrpark_B")),
    *_tasks("office", "train paper linear", "amazon", "webcam", "dslr", "amazon"),
    *_tasks("office", "train linear", "webcam", "amazon"),
    *_tasks("office", "tuned", "amazon", "webcam", "dslr"),
    *_tasks("office", "train tuned", "amazon", *_under_faults("webcam")),
    *_tasks("digits", "lenet", "usps", "mnist", "usps", *_under_faults("mnist")),
    *_tasks("digits", "lenet", "mnist", "usps", "mnist", *_under_faults("usps")),
    *_tasks("waste", "train tuned", "trashnet", "aquatrash", "household", "trashnet"),
    *_tasks("waste", "train", "aquatrash", "trashnet"),
    *_tasks("maize", "train tuned", "plantvillage", "plantdoc", "plantvillage"),
    *_tasks("maize", "train", "plantdoc", "plantvillage"),
    *(
        Task("subsets", Model("train", origin, subset), camera)
        for subset, (origin, camera) in product(
            SUBSETS, [("amazon", "webcam"), ("webcam", "amazon")]
        )
    ),
    *(Task("subsets", Model("tuned", "webcam", subset), "amazon") for subset in SUBSETS[::3]),
    *(Task("subsets", Model("paper", "webcam", subset), "amazon") for subset in SUBSETS[2::2]),
)

_FEWER_ITEMS = (
    *("back_pack", "bike", "bike_helmet", "bookcase", "bottle", "calculator", "desk_chair"),
    *("desk_lamp", "file_cabinet", "headphones", "keyboard", "laptop_computer", "monitor"),
    *("mouse", "mug", "pen", "phone", "printer", "ruler", "speaker"),
)
WITH_FOREIGN = (
    *_tasks("parking", "train car-park", "cnrpark_A", "cnrpark_B", "aerial"),
    *_tasks("parking", "train", "cnrpark_B", "cnrpark_A", "pklot_ufpr04_space1", "aerial"),
    *_tasks("parking", "train tuned", "aerial", "cnrpark_A", "cnrpark_B"),
    *_tasks("office", "train paper linear", "amazon", "webcam", "dslr"),
    *_tasks("office", "train linear", "webcam", "amazon"),
    *(
        Task("office", Model(recipe, "amazon", _FEWER_ITEMS), camera)
        for recipe, camera in product(("train", "linear"), ("webcam", "dslr"))
    ),
    *_tasks("waste", "train tuned", "trashnet", "aquatrash", "trashnet"),
    *_tasks("waste", "train", "aquatrash", "trashnet"),
    Task("waste", Model("train", "aquatrash", ("metal", "paper", "plastic")), "trashnet"),
    Task("waste", Model("train", "trashnet", ("glass", "paper", "plastic")), "aquatrash"),
)
"""A model that knows only some of its camera's classes meets the others as foreign photos."""
