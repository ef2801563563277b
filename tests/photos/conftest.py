import pytest


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "photo.JPG").write_bytes(data)
        return tmp_path / "photo.JPG"

    return save
