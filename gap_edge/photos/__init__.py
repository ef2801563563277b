"""Find, decode and preprocess photos. Training, export and the device share this one path."""

from gap_edge.photos.decode import Photo, load
from gap_edge.photos.find import find_by_label, find_labelled, find_photos
from gap_edge.photos.names import match_classes
from gap_edge.photos.parallel import load_many
from gap_edge.photos.preprocessing import Preprocessing

__all__ = [
    "Photo",
    "Preprocessing",
    "find_by_label",
    "find_labelled",
    "find_photos",
    "load",
    "load_many",
    "match_classes",
]
