"""What labels teach a run: those that its folder has, with those that it is now given."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gap_edge.bundle.program import Method
from gap_edge.errors import InputError
from gap_edge.photos import Still, match_classes
from gap_edge.photos.names import OTHER
from gap_edge.runtime.folder.labels import (
    Answer,
    Answers,
    answers_digest,
    classes_digest,
    require_room,
)
from gap_edge.runtime.roll.items import Item
from gap_edge.runtime.roll.labelled import by_content
from gap_edge.storage import StrPath
from gap_edge.userfiles.labels import NO_LABEL, read_labels

STAY = "They stay stored, and `gap-edge labels` lists them."


class Lesson:
    """Nothing is stored until `store`."""

    def __init__(self, answers: Answers, classes: Sequence[str]) -> None:
        self._answers, self._classes, self._none_of = answers, classes, classes_digest(classes)
        self._stored = answers.read()
        self._all = dict(self._stored)
        self._last = max((answer.number for answer in self._stored.values()), default=0)
        self._notes: list[str] = []
        self._damaged = set(answers.keys()) - self._stored.keys()

    def add(self, photo: Item, label: int, filed: bool = False) -> None:
        """`label` is a class's index, or their number for `_other`."""
        earlier, self._last = self._all.pop(photo.key, None), self._last + 1
        if not photo.on_disk():
            name = earlier.photo.name if earlier else f"<labelled frame {self._last}>"
            photo = replace(photo, name=name)
        name, is_other = self._name(label), label == len(self._classes)
        said = name if filed else earlier.filed if earlier else None
        answer = Answer(photo, name, self._last, self._none_of if is_other else None, said)
        if earlier and filed and earlier.filed == name:
            kept = answer if earlier.label == name else earlier
            answer = replace(kept, photo=photo, number=earlier.number)
        self._all[photo.key] = answer
        self._damaged.discard(photo.key)
        require_room(len(self._all))

    def add_file(self, path: StrPath, images: StrPath | None, every: float) -> None:
        """A CSV, or a folder per class."""
        known = {file: a for a in self._all.values() if (file := a.photo.on_disk())}
        rows = read_labels(path, self._classes, images, every, known)
        rows = [row for row in rows if row.label != NO_LABEL]
        require_room(len(rows))
        told: dict[str, tuple[Item, int]] = {}
        for row in rows:
            photo = self._photo_meant(row.photo, row.label, known.get(row.photo), Path(path))
            first, label = told.setdefault(photo.key, (photo, row.label))
            if label != row.label:
                raise InputError(
                    f"{path} gives {first.name} and {photo.name} different labels, but they are "
                    "the same photo. Remove one."
                )
        for photo, label in told.values():
            self.add(photo, label, filed=True)
        if not rows:
            self._notes.append(f"{path} has no answers. Fill in its column 'label'.")

    def store(self) -> None:
        self._answers.write([a for key, a in self._all.items() if a != self._stored.get(key)])

    def taught(self) -> list[tuple[Item, int]]:
        """Those that mean something among this bundle's classes, oldest first."""
        answers = sorted(self._all.values(), key=lambda answer: answer.number)
        labels = {told: self._index(*told) for told in {(a.label, a.none_of) for a in answers}}
        pairs = [(answer.photo, labels[answer.label, answer.none_of]) for answer in answers]
        return [(photo, label) for photo, label in pairs if label != NO_LABEL]

    @property
    def digest(self) -> str:
        return answers_digest(self._all)

    def upholds(self, given: Mapping[str, int]) -> bool:
        """Whether these photos still have these labels."""
        return given.items() <= {photo.key: label for photo, label in self.taught()}.items()

    def notes(self, method: Method, used: int) -> list[str]:
        """For a run of this method that began with `used` labels."""
        notes, count, taught = list(dict.fromkeys(self._notes)), len(self._all), len(self.taught())
        if self._damaged:
            notes.append(
                f"Stored labels that are damaged: {len(self._damaged):,}. Give them again."
            )
        if count and not method.takes_labels:
            return [
                *notes,
                f"This bundle or method takes no labels, so {count:,} are unused. {STAY}",
            ]
        if count > taught:
            notes.append(f"Labels for another bundle's classes: {count - taught:,}. {STAY}")
        if taught > used:
            notes.append(f"Labels that wait for the next run: {taught - used:,}.")
        return notes

    def drop_damaged(self) -> None:
        """Once a run has told of them. Another process may have given one again meanwhile."""
        rows = self._answers.rows
        rows.drop(key for key in self._damaged if rows.read(key) is None)

    def _photo_meant(
        self, photo: Path | Still, label: int, earlier: Answer | None, file: Path
    ) -> Item:
        if earlier and not earlier.photo.source.is_gone():
            return earlier.photo
        item = by_content(photo)
        if earlier and item is None:
            return earlier.photo
        if item is None:
            raise InputError(f"{file} labels {photo}, which cannot be read. Check its owner.")
        # Cameras reuse their file names, and an old row must not label the new picture.
        is_old_row = earlier and earlier.filed == self._name(label) and not file.is_dir()
        if earlier and is_old_row and item.key != earlier.photo.key:
            self._notes.append(
                f"Files that {file} names now hold other pictures. Its labels stay with the "
                "earlier ones until you withdraw them."
            )
            return earlier.photo
        return item

    def _name(self, label: int) -> str:
        return (*self._classes, OTHER)[label]

    def _index(self, name: str, none_of: str | None) -> int:
        if none_of:  # Among other classes, such a photo may well show one.
            return len(self._classes) if none_of == self._none_of else NO_LABEL
        with suppress(InputError):
            return match_classes([name], self._classes)[0]
        return NO_LABEL
