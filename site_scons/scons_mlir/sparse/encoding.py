"""The type of a sparse matrix, and the plain values that hold one."""

from __future__ import annotations

import json
from dataclasses import dataclass

from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Shaped
from scons_mlir.ir.attributes import kind
from scons_mlir.ir.sparse import SparseEncoding
from scons_mlir.ir.types import is_tensor, is_unranked

#: On the first of the arguments that hold a matrix: `Encoding.description`.
#: Also on the loops that walk one.
SPARSE = "scons_mlir.sparse"
ENCODING = "sparse_tensor.encoding"

_ELEMENTS = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")
#: By the kinds of the two levels: the names by rows and by columns, and the arrays of indices.
_FORMATS: dict[tuple[str, ...], tuple[tuple[str, str], list[str]]] = {
    ("dense", "compressed"): (("CSR", "CSC"), ["positions1", "coordinates1"]),
    ("compressed", "compressed"): (
        ("DCSR", "DCSC"),
        ["positions0", "coordinates0", "positions1", "coordinates1"],
    ),
    ("compressed", "singleton"): (("COO", "COO"), ["positions0", "coordinates0", "coordinates1"]),
}


def is_sparse(type: str) -> bool:
    return is_tensor(type) and not is_unranked(type) and kind(Shaped.of(type).space) == ENCODING


def refuse_sparse_kernels(module: Module) -> None:
    """For a back end that cannot run them."""
    if any(SPARSE in op.attributes for op in module.walk()):
        raise UserError("this target takes no sparse inputs. Use cpu, kokkos or an NVIDIA target.")


@dataclass(frozen=True)
class Encoding:
    name: str
    shaped: Shaped
    by_columns: bool
    #: The type of each value that holds it, by its name, in the order that an entry takes them.
    parts: dict[str, str]

    @staticmethod
    def of(type: str) -> Encoding:
        shaped = Shaped.of(type)
        given = SparseEncoding.of(shaped.space or "")
        known = given and _FORMATS.get(tuple(level.format for level in given.levels))
        if shaped.rank != 2 or not given or not known:
            raise UserError(f"{type} is not supported. Use a matrix in CSR, CSC, DCSR or COO.")
        first, second = given.levels
        if second.format == "singleton" and "nonunique" not in first.properties:
            raise UserError(f"{type} is not supported. COO's first level is compressed(nonunique).")
        if shaped.element not in _ELEMENTS:
            raise UserError(
                f"a sparse matrix of {shaped.element} is not supported. "
                f"Use one of {', '.join(_ELEMENTS)}."
            )
        names, arrays = known
        parts = {"rows": "index", "columns": "index"}
        for array in arrays:
            width = given.position_bits if array.startswith("positions") else given.coordinate_bits
            parts[array] = f"tensor<?x{f'i{width}' if width else 'index'}>"
        parts["values"] = f"tensor<?x{shaped.element}>"
        by_columns = first.axis == 1
        return Encoding(names[by_columns], shaped, by_columns, parts)

    @property
    def description(self) -> str:
        """For the runtime and the Python module, as JSON."""
        shape = [-1 if size is None else size for size in self.shaped.sizes]
        fields = {"name": self.name, "shape": shape, "by_columns": self.by_columns}
        return json.dumps(fields | {"parts": list(self.parts)})
