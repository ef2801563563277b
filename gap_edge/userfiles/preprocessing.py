"""Read the preprocessing that a model was trained with."""

import math
import os
import re
import reprlib
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from gap_edge.errors import InputError
from gap_edge.photos import Preprocessing
from gap_edge.photos.names import loose_name
from gap_edge.userfiles import text as plain

_SETTINGS = ("size", "height", "width", "fit", "resize", "interpolation", "mean", "std", "channels")
_OTHER_NAMES = {
    **dict.fromkeys(("input size", "image size", "img size", "crop size", "crop"), "size"),
    **dict.fromkeys(("resize mode", "crop mode", "mode"), "fit"),
    **dict.fromkeys(("channel order", "color order", "colour order"), "channels"),
    "resize size": "resize",
    "resample": "interpolation",
    "image mean": "mean",
    "image std": "std",
}
_OTHER_WORDS = {
    **dict.fromkeys(("center", "centre", "center crop", "centre crop"), "crop"),
    **dict.fromkeys(("gray", "grayscale", "greyscale"), "grey"),
    "squash": "stretch",
    "letterbox": "pad",
    "linear": "bilinear",
    "cubic": "bicubic",
}
_MARKED_SETTING = re.compile(r"""([A-Za-z_"' -]{1,40})[:=\t;,](.*)""")
_SPACED_SETTING = re.compile(r"([A-Za-z_ ]{1,40})\s([\d\[(.-].*|\S+)")


def read_preprocessing(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of a Preprocessing that a file of JSON, TOML, YAML or plain lines states."""
    with plain.reading(path) as text:
        stated = _settings(_pairs(text))
        settings = _geometry(stated) | _normalisation(stated)
        for name in stated.keys() & {"fit", "interpolation", "channels"}:
            word = loose_name(stated[name].strip("\"'.").rpartition(".")[2])
            settings[name] = _OTHER_WORDS.get(word, word)
        return settings


def changed(defaults: Preprocessing, settings: Mapping[str, Any]) -> Preprocessing:
    """The default `resize` belongs to the default `size` and `fit`, so stating either drops it."""
    fields = msgspec.structs.asdict(defaults)
    if settings.keys() & {"size", "fit"}:
        fields["resize"] = None
    fields |= settings
    channels = defaults.shape[0]
    for name in ("mean", "std"):
        if len(fields[name]) not in (1, channels):
            raise InputError(
                f"The preprocessing's {name} has {len(fields[name])} numbers, and the model takes "
                f"{channels} channel(s). Give one number, or one for each channel."
            )
        fields[name] *= channels // len(fields[name])
    return Preprocessing(**fields)


def _pairs(text: str) -> list[tuple[str, str]]:
    parsers: list[Callable[[str], object]] = [tomllib.loads, _yaml]
    for parse in [plain.literal] if text.lstrip().startswith("{") else parsers:
        with suppress(tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError):
            if isinstance(value := parse(text), Mapping):
                return list(_flattened(value))
    pairs = []
    for line in plain.lines(text):
        content = line.partition("#")[0].strip()
        if parts := _MARKED_SETTING.fullmatch(content) or _SPACED_SETTING.fullmatch(content):
            pairs.append((parts[1].strip("\"' "), parts[2].strip(",; \t")))
        elif not re.fullmatch(r"\[[A-Za-z_.]+\]|#.*", line):  # a section, or a comment
            raise InputError(
                f"{line!r:.60} is no setting. Write lines such as 'size: 224', and start a title "
                "with '# '."
            )
    return pairs


def _yaml(text: str) -> object:
    """Values stay text, where YAML's own types would make 0,5 or 1:30 something else."""
    if isinstance(root := yaml.compose(text, yaml.BaseLoader), yaml.MappingNode):
        plain.distinct([str(key.value) for key, _ in root.value])
    return yaml.load(text, yaml.BaseLoader)


def _flattened(settings: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and set(value) == {"height", "width"}:
            value = [value["height"], value["width"]]
        if isinstance(value, Mapping):  # a section
            yield from _flattened(value)
        else:
            yield str(name), value if isinstance(value, str) else reprlib.repr(value)


def _settings(pairs: list[tuple[str, str]]) -> dict[str, str]:
    stated: dict[str, str] = {}
    for written, value in pairs:
        name = _OTHER_NAMES.get(loose_name(written), loose_name(written))
        if not stated and loose_name(value) == "value":
            continue  # a spreadsheet's headings
        if name not in _SETTINGS:
            raise InputError(
                f"{written!r:.60} is no setting. Use {', '.join(_SETTINGS)}, and start a comment "
                "with '# '."
            )
        if name in stated:
            raise InputError(f"{name} is given twice. Keep one.")
        stated[name] = value.strip()
    if not stated:
        raise InputError("it holds no settings. Write lines such as 'size: 224'.")
    return stated


def _geometry(stated: Mapping[str, str]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    sides = stated.keys() & {"size", "height", "width"}
    if sides == {"size"}:
        size = _sides("size", stated["size"])
        changes["size"] = (size, size) if isinstance(size, int) else size
    elif sides == {"height", "width"}:
        changes["size"] = (_sides("height", stated["height"]), _sides("width", stated["width"]))
    elif sides:
        raise InputError("give either size, or both height and width.")
    if stated.get("resize", "").lower() in ("none", "null"):
        changes["resize"] = None
    elif "resize" in stated:
        changes["resize"] = _sides("resize", stated["resize"])
        if isinstance(changes["resize"], tuple):
            changes["fit"] = "stretch"  # as in torchvision, unless the file says otherwise
    return changes


def _sides(name: str, text: str) -> int | tuple[int, int]:
    text, crosses = re.subn(r"[x\u00d7*]", " ", re.sub(r"px|pixels", "", text.lower()))
    numbers = _numbers(name, text)
    if len(numbers) == 3 and numbers[0] in (1, 3):
        numbers, crosses = numbers[1:], 0  # (channels, height, width)
    if len(numbers) > 2 or not all(number.is_integer() for number in numbers):
        raise InputError(f"{name} must be one whole number, or [height, width].")
    if crosses and numbers[0] != numbers[-1]:
        raise InputError(
            f"{name} {numbers[0]:g}x{numbers[-1]:g} could have its width or its height first. "
            "Write it as [height, width]."
        )
    return int(numbers[0]) if len(numbers) == 1 else (int(numbers[0]), int(numbers[1]))


def _normalisation(stated: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for name in stated.keys() & {"mean", "std"}:
        # A comma between digits is a decimal mark if it is the only mark in that number.
        text = re.sub(r"(?<![\d.,])(\d+),(\d+)(?![\d.]|,\d)", r"\1.\2", stated[name])
        values[name] = _numbers(name, text)
    return on_unit_scale(values)


def on_unit_scale(values: dict[str, Any]) -> dict[str, Any]:
    """A mean and std for pixels from 0 to 1, even if they are given for 0 to 255."""
    mean, std = values.get("mean", ()), values.get("std", ())
    if max(mean, default=0) <= 1 and max(std, default=0) <= 10:
        return values
    if not mean or min(std, default=0) < 1 or 0 < max(mean) <= 1:
        raise InputError(
            "one of mean and std is for pixels from 0 to 255, and the other for pixels from 0 to "
            "1. Give both on the same scale."
        )
    return {name: tuple(number / 255 for number in values[name]) for name in values}


def _numbers(name: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(word) for word in re.findall(r"""[^\s,;\[\]()"']+""", text))
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} is {text.strip()!r:.60}. Write it in numbers.")
    return numbers
