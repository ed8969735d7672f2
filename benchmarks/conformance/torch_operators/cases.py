"""Draws cases from PyTorch's operator database, and says which are out of scope."""

import math
import random
import re
import sys
import types
import unittest
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

# The database needs expecttest only as the base of a class of tests, which is not used here.
sys.modules["expecttest"] = types.ModuleType("expecttest")
vars(sys.modules["expecttest"])["TestCase"] = unittest.TestCase

from torch.testing._internal import common_methods_invocations as database  # noqa: E402
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo  # noqa: E402

# It would hide that an operator draws random numbers.
database.wrapper_set_seed = lambda function, *arguments, **options: function(*arguments, **options)

OPERATORS = {operator.full_name: operator for operator in database.op_db}
DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "u8": torch.uint8,
    "bool": torch.bool,
}
#: Each case runs on the database's own values, and with some of them replaced.
VALUES = ("ordinary", "non-finite", "extreme")
_FFTS = re.compile(r"fft\.(?!i?fftshift).*|i?stft")
#: With what is computed from one: solutions, inverses, determinants, ranks and spectral norms.
_FACTORISATIONS = re.compile(
    r"(linalg\.)?(cholesky|lu|ldl|qr|geqrf|ormqr|householder|svd|pca|eig|det|slogdet|logdet|inv"
    r"|pinv|solve|triangular_solve|lstsq|tensorinv|tensorsolve|matrix_rank|cond)(?!o).*"
)
_FACTORISING_OPERATORS = re.compile(r"aten\._?linalg_(svd|inv)")


class OutOfScope(Exception):
    pass


@dataclass(frozen=True)
class Case:
    operator: str
    dtype: str
    #: Its place among the samples that the database gives for the type.
    sample: int

    def __str__(self) -> str:
        return f"{self.operator} {self.dtype} #{self.sample}"


def is_elementwise(operator: str) -> bool:
    return isinstance(OPERATORS[operator], UnaryUfuncInfo | BinaryUfuncInfo)


def excluded_kind(operator: str) -> str | None:
    if _FFTS.fullmatch(operator):
        return "FFT"
    return "matrix factorisation" if _FACTORISATIONS.fullmatch(operator) else None


def draw(operator: str, dtype: str, count: int, seed: int) -> list["Call"]:
    info = OPERATORS[operator]
    if DTYPES[dtype] not in info.supported_dtypes("cpu"):
        return []
    torch.manual_seed(seed)
    samples = list(info.sample_inputs("cpu", DTYPES[dtype]))
    chooser = random.Random(f"{seed} {operator} {dtype}")
    chosen = sorted(chooser.sample(range(len(samples)), min(count, len(samples))))
    return [Call(Case(operator, dtype, n), samples[n], seed) for n in chosen]


class Call(torch.nn.Module):  # type: ignore[misc]
    """A sample as a function of its tensors."""

    def __init__(self, case: Case, sample: Any, seed: int) -> None:
        super().__init__()
        self.case, self.seed = case, seed
        #: `require_scope` finds out.
        self.gives_floats = False
        given = (sample.input, *sample.args), sample.kwargs
        self.leaves, self.nesting = pytree.tree_flatten(given, lambda x: isinstance(x, torch.Size))
        self.tensors = [leaf.detach() for leaf in self.leaves if torch.is_tensor(leaf)]

    def arguments(self, tensors: Any) -> Any:
        taken = iter(tensors)
        leaves = [next(taken) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.nesting)

    def forward(self, *tensors: Any) -> list[Any]:
        arguments, options = self.arguments(tensors)
        result = OPERATORS[self.case.operator](*arguments, **options)
        return [leaf for leaf in pytree.tree_leaves(result) if torch.is_tensor(leaf)]

    def describe(self) -> str:
        shapes = (f"{tensor.dtype}{list(tensor.shape)}" for tensor in self.tensors)
        return str(self.arguments(shapes)).replace("torch.", "").replace("'", "")

    def inputs(self, values: str = VALUES[0]) -> list[Any]:
        """New tensors. Integers after the first are left alone where they may be indices."""
        tensors = [
            each.clone(memory_format=torch.contiguous_format)
            if each.layout == torch.strided
            else each
            for each in self.tensors
        ]
        chooser = random.Random(f"{self.seed} {self.case} {values}")
        elementwise = is_elementwise(self.case.operator)
        for position, tensor in enumerate(tensors if values != VALUES[0] else ()):
            is_data = position == 0 or elementwise or tensor.is_floating_point()
            is_degree = (
                position > 0 and "polynomial" in self.case.operator
            )  # PyTorch loops so often
            if tensor.dtype == DTYPES[self.case.dtype] and is_data and not is_degree:
                size = tensor.numel()
                count = math.ceil(size / 2 if elementwise else min(size / 6, 6))
                odd = _odd_values(tensor.dtype, values, elementwise)
                if not elementwise and self.gives_floats:  # where the order of sums is free
                    odd = [n if isinstance(n, float) else min(max(n, -255), 255) for n in odd]
                odd = [value for value in odd if _is_defined(self.case.operator, value)]
                for place in chooser.sample(range(size), count):
                    tensor.view(-1)[place] = chooser.choice(odd)
        return tensors

    def require_scope(self) -> None:
        state = torch.get_rng_state()
        try:
            results = self(*self.inputs())
        except Exception:
            raise OutOfScope("PyTorch rejects the sample") from None
        if not torch.equal(state, torch.get_rng_state()):
            raise OutOfScope("random numbers")
        if any(tensor.is_complex() for tensor in (*self.tensors, *results)):
            raise OutOfScope("complex type")
        self.gives_floats = any(tensor.is_floating_point() for tensor in results)
        if not results:
            raise OutOfScope("no tensor among the results")
        try:
            graph = torch.export.export(self, tuple(self.inputs()), strict=False).graph
        except Exception:
            raise OutOfScope("torch.export cannot trace it") from None
        tags = {tag for node in graph.nodes for tag in getattr(node.target, "tags", ())}
        if torch.Tag.nondeterministic_seeded in tags and not any(map(torch.numel, results)):
            raise OutOfScope("random numbers")  # though it drew none
        made = pytree.tree_leaves([node.meta.get("val") for node in graph.nodes])
        if any(torch.is_tensor(value) and free_unbacked_symbols(value) for value in made):
            raise OutOfScope("a shape depends on values")


def needs_factorisation(refusal: str) -> bool:
    """As a spectral norm or a negative matrix power does, of which other arguments need none."""
    return bool(_FACTORISING_OPERATORS.search(refusal))


def _is_defined(operator: str, value: Any) -> bool:
    if operator == "div.trunc_rounding":
        return bool(value != -(2**63))  # which, divided by -1, kills PyTorch
    # Given a NaN, the polynomials return an unset variable, and mode sorts without an order.
    return not (math.isnan(value) and ("polynomial" in operator or operator == "mode"))


def _odd_values(dtype: Any, values: str, elementwise: bool) -> list[Any]:
    if dtype == torch.bool:
        return [values == "extreme"]
    if not dtype.is_floating_point:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        if values == "extreme":
            return [least, most, most // 2 + 1, most // 3]
        return [0, 1, -1 if least else 200]
    if values == "non-finite":
        return [math.nan, math.inf, -math.inf, 0.0, -0.0]
    limits = torch.finfo(dtype)
    # Whether a sum of the very largest numbers overflows depends on its order, which is free.
    sizes = [0.0, limits.tiny, 1e-4, 1.0, 100.0, *([limits.max, 3e4] if elementwise else [])]
    return [sign * size for size in sizes for sign in (1, -1)]
