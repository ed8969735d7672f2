"""Entries with names that the pipeline gives to things of its own."""

import numpy as np

NAMES = ["kernels", "__constant_0", "__transform_main"]
ENTRY = """func.func @%s(%%x: tensor<2xf32>) -> tensor<2xf32> {
  %%c = arith.constant dense<[1.0, %d.0]> : tensor<2xf32>
  %%y = arith.addf %%x, %%c : tensor<2xf32>
  return %%y : tensor<2xf32>
}
"""


def test_each_is_still_an_entry(project, target):
    text = "".join(ENTRY % (name, 2 + n) for n, name in enumerate(NAMES))
    program = project.build_text(text, target)
    for n, name in enumerate(NAMES):
        (result,) = program(np.zeros(2, np.float32), options=["--entry", name])
        assert result.tolist() == [1, 2 + n]
