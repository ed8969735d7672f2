"""`python jax_cases.py FOLDER SEED COUNT [PATTERN ...]`, in the pinned JAX.

Writes the test cases that come with JAX for its primitives: each as StableHLO, and as a .npz with
its inputs and JAX's results. cases.json names them.
"""

import fnmatch
import json
import random
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.internal_test_util import test_harnesses

_TYPES = {"bool", "bfloat16", *(np.dtype(code).name for code in "bhilBHILefd")}


def write(harness: Any, stem: Path) -> list[str] | None:
    """Returns its results' types, or None if it is out of scope."""
    function = jax.jit(harness.dyn_fun, keep_unused=True)
    try:
        given = harness.dyn_args_maker(np.random.RandomState(0))
        inputs = list(map(jax.numpy.asarray, jax.tree.leaves(given)))
        outputs = jax.tree.leaves(function(*given))
        text = function.lower(*given).as_text()
    except Exception:  # JAX lacks it on a CPU
        return None
    if harness.params.get("is_stable") is False or "@ApproxTopK" in text:
        del outputs[harness.params.get("num_keys", 1) :]  # equal keys may come in any order
    if "@lapack_" in text or "stablehlo.fft" in text:
        return None
    if not outputs or not {x.dtype.name for x in inputs + outputs} <= _TYPES:
        return None
    arrays: dict[str, Any] = {
        f"{kind}{n}": np.asarray(x, np.float32 if x.dtype.name == "bfloat16" else None)
        for kind, values in (("in", inputs), ("out", outputs))
        for n, x in enumerate(values)
    }
    np.savez(stem.with_suffix(".npz"), **arrays)
    stem.with_suffix(".mlir").write_text(text)
    return [x.dtype.name for x in inputs + outputs]


def main(folder: str, seed: str, count: str, *patterns: str) -> None:
    warnings.simplefilter("ignore")
    groups = defaultdict(list)
    for each in test_harnesses.all_harnesses:
        is_wanted = any(fnmatch.fnmatch(each.group_name, pattern) for pattern in patterns or "*")
        if is_wanted and each.filter("cpu", include_jax_unimpl=False):
            groups[each.group_name].append(each)
    draw = random.Random(int(seed)).sample
    chosen = [
        each for group in groups.values() for each in draw(group, min(int(count), len(group)))
    ]
    cases = [(each.fullname, write(each, Path(folder, str(n)))) for n, each in enumerate(chosen)]
    Path(folder, "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
