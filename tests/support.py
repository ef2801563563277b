"""Helpers that tests of several areas share."""

import hashlib
import json
import zipfile


def rewrite_bundle(source, target, edit):
    """Copy a bundle through `edit(manifest, members)`, with checksums made right again."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    edit(manifest, members)
    if isinstance(manifest.get("members"), dict):
        manifest["members"] = {
            name: hashlib.sha256(content).hexdigest() for name, content in members.items()
        }
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, content in members.items():
            archive.writestr(name, content)
    return target


def snapshot(folder):
    """The content of every file in a folder, by name."""
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
