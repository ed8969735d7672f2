import math

import numpy as np

MODEL = """
!t = tensor<?xf32>
func.func @f(%x: !t) -> (!t, !t, !t) {
  %exp = math.exp %x : !t
  %tanh = math.tanh %x : !t
  %erf = math.erf %x : !t
  return %exp, %tanh, %erf : !t, !t, !t
}
"""


def test_exp_tanh_and_erf_are_accurate_everywhere_and_call_no_library(project):
    every_kind = np.arange(0, 2**32, 21_001, dtype="u4").view("f4")
    special = [0.0, -0.0, np.inf, -np.inf, 88.72, 88.73, -87.4, -103.9, -104.1]
    x = np.concatenate([every_kind, np.linspace(-12, 12, 100_001), special], dtype="f4")
    executable = project.build_text(MODEL, "cpu")
    with np.errstate(all="ignore"):
        wide = x.astype("f8")
        expected = np.exp(wide), np.tanh(wide), np.vectorize(math.erf)(wide)
        for result, exact in zip(executable(x), expected, strict=True):
            np.testing.assert_allclose(result, exact.astype("f4"), 4.8e-7, 2e-45)
    assert "declare float" not in "".join(
        line
        for line in next(executable.path.parent.glob("*-kernel-translate.ll"))
        .read_text()
        .split("\n")
        if "@llvm.fabs" not in line and "@llvm.copysign" not in line
    )
