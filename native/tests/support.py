from pathlib import Path

PINNED = Path(__file__).parents[2] / "tests" / "pinned"


def model(folder):
    return (folder / "model.onnx").read_bytes()


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def stored_frames(tmp_path):
    return sorted(tmp_path.glob("frames/*/*/*/*-*"))
