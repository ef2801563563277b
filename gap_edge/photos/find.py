"""Find the photos in a folder, among everything else that a camera roll holds."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from gap_edge.errors import InputError
from gap_edge.photos import formats
from gap_edge.photos.clips import is_clip
from gap_edge.photos.names import match_classes, means_none

# These are listed unopened, so that a damaged one is reported instead of being overlooked.
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm"),
    # We cannot read these, and say so.
    *(".jxl", ".jp2", ".j2k", ".jxr", ".tga", ".qoi", ".exr", ".pam", ".pfm", ".pcx"),
}
# These can start like a photo: video thumbnails, unfinished downloads, and raw files in TIFF form.
PASSED_OVER_SUFFIXES = {
    *(".thm", ".thumb", ".mjpg", ".mjpeg", ".part", ".partial", ".crdownload"),
    *(".dng", ".cr2", ".nef", ".nrw", ".arw", ".sr2", ".srw", ".pef", ".gpr", ".3fr", ".iiq"),
}
SYSTEM_FOLDERS = {
    *("@eadir", "@__thumb", "@recycle", "#recycle", "$recycle.bin", "__macosx", "__pycache__"),
    *("lost+found", "system volume information"),
}
THUMBNAIL_FOLDERS = {"thumbnails", "thumbnail", "thumbs", "_thumbs", "thmbnl"}


def find_photos(folder: str | os.PathLike[str], *, clips: bool = False) -> list[Path]:
    """Every photo in a folder and below it, sorted. With `clips`, every video clip too."""
    root = Path(folder)
    _list_root(root)
    photos = sorted(_walk(root, clips))
    if not photos:
        raise InputError(
            f"There are no photos in {root} or below it. Give a folder of JPEG, PNG, WebP, HEIC, "
            "AVIF, GIF, BMP, TIFF or PPM files."
        )
    return photos


def find_labelled(folder: str | os.PathLike[str]) -> dict[str, list[Path]]:
    """The photos of each class, from one folder per class. `_other` is no class."""
    return _split_other(Path(folder), classes=(), clips=False)[0]


def find_by_label(
    folder: str | os.PathLike[str],
    classes: Sequence[str],
    *,
    other: bool = False,
    clips: bool = False,
) -> dict[int, list[Path]]:
    """The same, under each folder's place in `classes`.

    With `other`, the photos that show none of the classes come too, under `len(classes)`.
    """
    folders, foreign = _split_other(Path(folder), classes, clips)
    by_label = dict(zip(match_classes(folders, classes), folders.values(), strict=True))
    return by_label | {len(classes): foreign} if other and foreign else by_label


def _split_other(
    root: Path, classes: Sequence[str], clips: bool
) -> tuple[dict[str, list[Path]], list[Path]]:
    """The class folders that hold photos, and the photos of `_other`."""
    # A folder called "thumbs" is a class at this level.
    folders = [Path(entry) for entry in _list_root(root) if _is_folder(entry)]
    found = {
        path.name: sorted(_walk(path, clips)) for path in folders if not _leads_above(path, root)
    }
    labelled = {name: photos for name, photos in found.items() if photos}
    others = [name for name in labelled if means_none(name, labelled, classes)]
    foreign = [photo for name in others for photo in labelled.pop(name)]
    if not labelled:
        beside = f", apart from {others[0]}" if others else ""
        raise InputError(
            f"{root} has no class folders with photos in them{beside}. Put each class's photos in "
            f"a folder named after it, such as {root / 'mug' / '1.jpg'}."
        )
    return labelled, foreign


def _list_root(root: Path) -> list[os.DirEntry[str]]:
    try:
        return _visible_entries(root)
    except FileNotFoundError:
        raise InputError(f"The folder {root} does not exist. Check the path.") from None
    except NotADirectoryError:
        raise InputError(f"{root} is a file. Give the folder that holds the photos.") from None
    except OSError as error:
        raise InputError(f"The folder {root} cannot be read: {error.strerror}.") from None


def _walk(root: Path, clips: bool) -> Iterator[Path]:
    visited = set()
    queue = deque([root])
    while queue:
        folder = queue.popleft()
        real_folder = os.path.realpath(folder)
        if real_folder in visited:
            continue
        visited.add(real_folder)
        try:
            entries = _visible_entries(folder)
        except OSError:
            continue  # another app's private folder, or one deleted meanwhile
        for entry in entries:
            path = Path(entry)
            if not _is_folder(entry):
                if _is_photo(path) or (clips and is_clip(path) and not _is_live_photo(path)):
                    yield path
            elif entry.name.lower() in THUMBNAIL_FOLDERS:
                continue
            elif not entry.is_symlink():
                queue.appendleft(path)  # links wait, so that a folder is met by its own name
            elif not _leads_above(path, root):
                queue.append(path)


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [
            entry
            for entry in entries
            if not entry.name.startswith(".") and entry.name.lower() not in SYSTEM_FOLDERS
        ]
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _leads_above(link: Path, root: Path) -> bool:
    """Following a link to a folder that holds the root would take in all of its neighbours."""
    return root.resolve().is_relative_to(link.resolve())


def _is_live_photo(clip: Path) -> bool:
    """An iPhone saves the moments around a photo as a clip of the same name."""
    twins = (clip.with_suffix(suffix) for suffix in (".HEIC", ".heic", ".JPG", ".jpg", ".jpeg"))
    return clip.suffix.lower() == ".mov" and any(map(os.path.exists, twins))


def _is_photo(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in PASSED_OVER_SUFFIXES:
        return False
    try:
        if path.exists() and not path.is_file():
            return False  # reading a pipe or a device could block for ever
        if suffix in PHOTO_SUFFIXES:
            return True
        with path.open("rb") as file:
            return formats.identify(file.read(formats.SIGNATURE_BYTES)) is not None
    except OSError:
        return suffix in PHOTO_SUFFIXES
