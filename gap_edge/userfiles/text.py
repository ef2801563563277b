"""What the kinds of file share: text, literals, tables, and the rule of one reading."""

import ast
import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from gap_edge.errors import InputError
from gap_edge.photos.names import loose_name

MAX_CHARACTERS = 2_000_000
MOST_TITLE_LINES = 5
SEPARATORS = "\t;|,:="
NAME_HEADING = re.compile(
    r".*(names?|labels?|class(es)?|categor(y|ies)|species|breeds?|types?|kinds?)|.*:"
)
# Comments, code fences and Excel's separator hint. "#1 seed" is a name.
_ASIDE = re.compile(r"^[ \t]*(#([ \t#].*)?|//.*|```\w*|sep=.)$", re.MULTILINE)
_EMPTY_ROW_OR_RULE = re.compile(r"[\s,;\"]*|[\s|:=+-]{3,}")
# A list or dict, perhaps after `classes =` or in `dict_keys(`. "[unknown]" is a name.
_LITERAL = re.compile(r"""\s*([\w.]+ *[:=] *)?([\w.]+\()?(\{|[\[(]\s*(["'\[\](){\d]|$))""")

Table = list[list[str]]
Reading = TypeVar("Reading", list[str], dict[str, float])


@contextmanager
def reading(path: str | os.PathLike[str], comments: bool = True) -> Iterator[str]:
    """A file's text, less any `comments`. An InputError in parsing it gets the path in front."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is past the limit of {MAX_CHARACTERS:,} characters.")
    text = _ASIDE.sub("", text) if comments else text
    if not lines(text):
        raise InputError(f"{path} is empty. Check that it was saved.")
    try:
        yield text
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def only(readings: Iterable[Reading], remedy: str) -> Reading:
    """The one reading among these, which may repeat."""
    first, *others = readings
    for other in others:
        if other != first:
            raise InputError(f"it could mean {first!r:.200} or {other!r:.200}. {remedy}")
    return first


def literal(text: str) -> object:
    """JSON, or a list or dict as Python writes it. None if the text is not meant as either."""
    if not _LITERAL.match(text):
        return None
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})"
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply or holds too long a number"
    try:
        statement: Any
        (statement,) = ast.parse(text.strip()).body
        tree = statement.value or statement.annotation
        tree = tree.args[0] if isinstance(tree, ast.Call) else tree
        if isinstance(tree, ast.Dict):
            distinct([ast.literal_eval(key or "") for key in tree.keys])
        return ast.literal_eval(tree)
    except (SyntaxError, ValueError, TypeError, AttributeError, IndexError, RecursionError):
        raise InputError(f'{problem}. Correct it there, as in ["cat", "dog"].') from None


def lines(text: str) -> list[str]:
    """The lines that are not blank, rules or a spreadsheet's empty rows."""
    return [line.strip() for line in text.split("\n") if not _EMPTY_ROW_OR_RULE.fullmatch(line)]


def cells(line: str, separator: str) -> list[str]:
    """The cells of one line, unquoted, less any empty ones at its end."""
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        row = [line]
    row = [bare(cell) for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def bare(text: str) -> str:
    """A line or cell as one name, without quotes, a row's empty cells or a list's bullet."""
    name = re.sub(r"^[-*•]\s+", "", text.strip(",; \t"))
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).|\1\1)*)\1""", name)
    return quoted[2].replace(2 * quoted[1], quoted[1]).strip() if quoted else name


def column(table: Table, at: int) -> list[str]:
    return [row[at] if at < len(row) else "" for row in table]


def is_heading(cell: str, kind: re.Pattern[str] = NAME_HEADING) -> bool:
    return kind.fullmatch(loose_name(cell)) is not None


def distinct(names: Sequence[object]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"{name!r} is listed {times} times. Each may stand only once.")


def _without_repeats(pairs: list[tuple[object, object]]) -> dict[object, object]:
    distinct([key for key, _ in pairs])
    return dict(pairs)
