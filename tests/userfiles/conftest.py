import pytest


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file.txt").write_bytes(text.encode(encoding))
        return tmp_path / "file.txt"

    return save
