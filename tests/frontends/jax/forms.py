"""`python forms.py` writes one function in each form that JAX has, with its example beside it."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax.sharding import AxisType, NamedSharding, PartitionSpec

WEIGHTS = np.random.RandomState(0).randn(4, 40).astype("f4")
MESH = jax.make_mesh((1,), ("data",), axis_types=(AxisType.Auto,))


@jax.jit
def predict(x, shades):
    x = jax.lax.with_sharding_constraint(x, NamedSharding(MESH, PartitionSpec("data")))
    return *jax.lax.top_k(jax.lax.erf(x @ WEIGHTS / 4), 3), jnp.arcsinh(x), shades // 3


example = np.random.RandomState(1).randn(5, 4).astype("f4"), np.array([3, 250], "u1")
shapes = export.symbolic_args_specs(example, ("n, 4", "2"))
exported = export.export(predict, platforms=["cpu", "cuda"])(*shapes)
Path("exported.mlir").write_text(exported.mlir_module())
Path("portable.mlirbc").write_bytes(exported.mlir_module_serialized)
Path("serialized.jax").write_bytes(exported.serialize())
Path("lowered.mlir").write_text(predict.lower(*example).as_text())
Path("cholesky.mlir").write_text(jax.jit(jnp.linalg.cholesky).lower(np.eye(3)).as_text())
results = {f"out{n}": result for n, result in enumerate(predict(*example))}
np.savez("example.npz", in0=example[0], in1=example[1], **results)
