"""Read a column of weights, written in any of the usual notations."""

import math
import re
from collections.abc import Mapping

from gap_edge.errors import InputError

_WEIGHT = re.compile(r"[-+]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+|/\s*\d+)?\s*%?", re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)['\u2019\s](?=\d{3}(?!\d))")
_DECIMAL_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def is_weight(text: str) -> bool:
    return _WEIGHT.fullmatch(text) is not None


def parse_weights(written: Mapping[str, str]) -> dict[str, float]:
    """Each class's weight. The column as a whole settles whether 1,234 is a decimal."""
    digits = {
        name: _SPACED_THOUSANDS.sub("", text.removesuffix("%").strip())
        for name, text in written.items()
    }
    mark = _decimal_mark(digits)
    weights = {name: _number(name, text, mark) for name, text in digits.items()}
    in_percent = {written[name].endswith("%"): name for name in weights if weights[name]}
    if len(in_percent) == 2:
        raise InputError(
            f"{in_percent[True]!r} has a percentage and {in_percent[False]!r} a plain number. "
            "Write all weights the same way."
        )
    return weights


def _decimal_mark(digits: Mapping[str, str]) -> str:
    unsure = {name: text for name, text in digits.items() if _DECIMAL_OR_THOUSANDS.fullmatch(text)}
    for name, text in digits.items():
        marks = re.findall("[.,]", text)
        if marks and name not in unsure:
            only_groups = len(marks) > 1 and len(set(marks)) == 1
            return {".": ",", ",": "."}[marks[-1]] if only_groups else marks[-1]
    if not unsure:
        return "."
    name, text = next(iter(unsure.items()))
    if len(unsure) == len(digits) and len({text[-4] for text in unsure.values()}) == 1:
        return text[-4]  # either reading gives the same shares
    raise InputError(
        f"the weight {text} of {name!r} could be a decimal or thousands. Write "
        f"{text[:-4]}{text[-3:]} or {text[:-4]}.{text[-3:]}0."
    )


def _number(name: str, text: str, mark: str) -> float:
    group = "," if mark == "." else "."
    if re.match(rf"[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}|$)", text):
        text = text.replace(group, "")
    numerator, _, denominator = text.replace(",", ".").partition("/")
    try:
        value = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not 0 <= value < 1e100:
        raise InputError(
            f"{name!r} has the weight {text!r:.40}. Give every class a number, 0 or more, or none."
        )
    return value
