import re
import subprocess
import sys

import pytest

from support.emulators import ROOT

SAMPLE = ROOT / "tests/typed/api.py"


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_a_type_checker_catches_exactly_the_wrong_calls(checker):
    said = subprocess.run(
        [sys.executable, "-m", *checker, SAMPLE],
        cwd=ROOT,
        env={"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1", "HOME": str(ROOT / ".tools")},
        capture_output=True,
        text=True,
    )
    found = {int(line) for line in re.findall(r"api\.py:(\d+).*error", said.stdout)}
    lines = enumerate(SAMPLE.read_text().splitlines(), 1)
    assert found == {n for n, line in lines if line.endswith("# wrong")}, said.stdout + said.stderr
