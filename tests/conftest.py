import os
from pathlib import Path

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("GAP_EDGE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set GAP_EDGE_DATA to the folder of public data sets")
    return Path(folder)
