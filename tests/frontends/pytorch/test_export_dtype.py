"""export_dtype=, which builds a model in 16 bits."""

import numpy as np
import pytest

from support import Executable, refusal


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_one_variable_builds_a_model_in_16_bits(project, dtype):
    project.write(
        "net.py",
        "import torch\nfrom torch import nn\n"
        "def model():\n"
        "    net = nn.Sequential(nn.Linear(64, 48), nn.LayerNorm(48), nn.GELU())\n"
        "    return net, torch.randn(40, 64)\n",
    )
    done = project.scons("model=net.py", "target=sm_80", f"export_dtype={dtype}", "check")
    assert "agrees" in done.stdout
    exported = (project.root / "build/net.py/00-export.mlir").read_text()
    (entry,) = (line for line in exported.splitlines() if "@forward" in line)
    assert all(type in entry for type in (f"<48x64x{dtype}>", "<40x64xf32>", "<40x48xf32>"))


def test_a_write_to_an_input_is_not_lost_in_16_bits(project):
    project.write(
        "net.py",
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x.add_(1) * 2\n"
        "def model():\n"
        "    return Net(), torch.randn(4)\n",
    )
    done = project.try_scons("model=net.py", "export_dtype=bf16")
    assert "Give that input as bf16" in refusal(done)


IN_16_BITS = """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.plain = torch.eye(4) * {}
    def forward(self, x, mask):
        return ({} @ self.plain + mask).softmax(-1)
def model():
    return Net(), (torch.randn(4, 4), torch.zeros(4, 4))
"""


def test_a_mask_stays_finite_in_16_bits(project):
    project.write("net.py", IN_16_BITS.format(1, "x"))
    project.scons("model=net.py", "export_dtype=bf16")
    net = Executable(project.root / "build/net.py/cpu/net")
    (shares,) = net(np.ones((4, 4), "f4"), np.full((4, 4), np.finfo("f4").min))
    np.testing.assert_array_equal(shares, np.full((4, 4), 0.25))


@pytest.mark.parametrize(
    ("weight", "factor", "said"),
    [(1e5, "x", "holds 100000, which is too large"), (1, "x.float()", "With export_dtype=f16")],
)
def test_a_model_that_needs_f32_is_told_so(project, weight, factor, said):
    project.write("net.py", IN_16_BITS.format(weight, factor))
    assert said in refusal(project.try_scons("model=net.py", "export_dtype=f16"))
