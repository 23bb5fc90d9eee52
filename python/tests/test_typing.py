import subprocess
import sys
from pathlib import Path

import pytest

USAGE = Path(__file__).with_name("typing") / "usage.py"


@pytest.mark.parametrize("checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]])
def test_type_checkers_see_the_declared_types(checker, tmp_path):
    (tmp_path / "usage.py").write_text(USAGE.read_text())
    checked = subprocess.run([sys.executable, "-m", *checker, "usage.py"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
