"""Find, decode and preprocess photos. Training, export and the device share this one path."""

from gap_edge.photos.clips import DEFAULT_EVERY, Still
from gap_edge.photos.decode import Photo, load
from gap_edge.photos.find import find_by_label, find_labelled, find_photos
from gap_edge.photos.names import match_classes
from gap_edge.photos.parallel import load_many
from gap_edge.photos.pixels import PixelFormat
from gap_edge.photos.preprocessing import Preprocessing
from gap_edge.photos.sources import Photos, expand, expand_files, name_of

__all__ = [
    "DEFAULT_EVERY",
    "Photo",
    "Photos",
    "PixelFormat",
    "Preprocessing",
    "Still",
    "expand",
    "expand_files",
    "find_by_label",
    "find_labelled",
    "find_photos",
    "load",
    "load_many",
    "match_classes",
    "name_of",
]
