"""The file format that the exporter writes and a device reads."""
