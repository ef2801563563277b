import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("kind", "count"), [("manifest", 120), ("member", 40), ("bytes", 60)])
def test_a_mutated_bundle_works_or_raises_one_of_our_errors(digits, tmp_path, kind, count):
    arguments = [digits / "model.gap", tmp_path, kind, str(count)]
    ran = subprocess.run(
        [sys.executable, "-m", "tests.bundle.mutate", *arguments],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )
    endings = ran.stdout.split()
    assert ran.returncode == 0, f"seed {len(endings)}: {ran.stderr}"
    assert len(endings) == count
    assert "BundleError" in endings
