"""An ort-training bundle where onnxruntime-training is not installed."""

import sys
from types import SimpleNamespace

import pytest

from gap_edge.errors import MissingDependencyError
from gap_edge.interpreter.engines import open_engine


def test_the_wrong_environment_is_told_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime.training.api", None)
    bundle = SimpleNamespace(manifest=SimpleNamespace(engine="ort-training"))
    with pytest.raises(MissingDependencyError, match=r"1\.19\.2.*scripts/make-ort-training-env"):
        open_engine(bundle, 1)
