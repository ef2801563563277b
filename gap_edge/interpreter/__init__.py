"""Follows a bundle's program. Every host copies this; it knows no file and no photo."""
