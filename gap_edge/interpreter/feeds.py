"""The inputs of one call."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

Value = TypeVar("Value")


class Feeds(Mapping[str, Value]):
    """Fetches each tensor when it is first asked for, and then lists it as read."""

    def __init__(self, fetch: Callable[[str], Value]) -> None:
        self._fetch = fetch
        self.read: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self.read:
            self.read[name] = self._fetch(name)
        return self.read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.read)

    def __len__(self) -> int:
        return len(self.read)
