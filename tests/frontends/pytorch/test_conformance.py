import subprocess
import sys

from support import ROOT, succeeded


def test_a_seeded_sample_of_pytorchs_operator_database_is_right():
    command = [sys.executable, ROOT / "benchmarks/conformance/pytorch.py", "--choose=8", "--seed=4"]
    report = succeeded(subprocess.run(command, capture_output=True, text=True)).stdout
    assert "Refused: none\nWrong: none\n" in report, report
