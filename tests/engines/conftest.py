from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def training_package():
    if not find_spec("onnxruntime.training"):
        pytest.skip("run these in the environment that scripts/make-ort-training-env makes")
