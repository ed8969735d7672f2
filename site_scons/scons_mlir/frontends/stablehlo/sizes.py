"""Open sizes as integers on the host, and which of them are equal.

StableHLO computes its sizes in tensors. On a GPU each would be a kernel and a transfer, so a small
tensor that follows from sizes and constants alone is held as a tensor.from_elements of scalars.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from scons_mlir.ir import Builder, Op, Shaped, Value, attributes
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.linalg import GENERIC
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import filled_in

_MOST_ON_HOST = 64  # elements
#: A coefficient for each product of unknowns.
_Polynomial = dict[tuple[tuple[int, int], ...], int]
_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci")


def sizes_of(build: Builder, tensor: Value) -> list[Index]:
    """Where they can be, the very values that it was made with."""
    source = tensor
    while op := source.made_by(GENERIC, "tensor.insert_slice"):
        first = len(op.operands) - len(op.results) if op.name == GENERIC else 1
        source = op.operands[first + op.results.index(source)]
    if op := source.made_by("tensor.empty", "tensor.expand_shape"):
        return filled_in(tensor.shaped.sizes, op.operands[op.name != "tensor.empty" :])
    if not tensor.shaped.is_static and (op := source.producer) and (made := _of_view(build, op)):
        return made
    return build.sizes(source)


def _of_view(build: Builder, op: Op) -> list[Index] | None:
    """The sizes of a slice, a merging of axes or a concatenation that a pattern has made."""
    if op.name == "tensor.extract_slice" and op.syntax:
        words = re.findall(r"\[(.*?)\]", op.syntax)[1].split(", ")
        return [op.operands[int(word[1:])] if word[0] == "$" else int(word) for word in words]
    if op.name == "tensor.collapse_shape" and op.syntax:
        old, groups = sizes_of(build, op.operands[0]), re.findall(r"\[([\d, ]+)\]", op.syntax)
        factors = ([old[int(axis)] for axis in group.split(", ")] for group in groups)
        found = [each[0] if len(each) == 1 else build.total(each).held for each in factors]
    elif op.name == "tensor.concat":
        found, axis = sizes_of(build, op.operands[0]), attributes.integer(op.properties["dim"])
        found[axis] = build.sizes(op.result)[axis]
    else:
        return None
    pairs = zip(op.result.shaped.sizes, found, strict=True)
    return [build.index(size) if known is None else known for known, size in pairs]


def is_on_host(tensor: Value) -> bool:
    if constant := tensor.made_by("arith.constant"):
        given = Elements.of(constant.properties["value"])
        return bool(given and given.literals) and tensor.shaped.static_elements <= _MOST_ON_HOST
    return bool(tensor.made_by("tensor.from_elements"))


def elements_of(build: Builder, tensor: Value) -> list[Value]:
    """Of a small tensor. One that is not on the host is read."""
    shaped = tensor.shaped
    if not is_on_host(tensor):
        sizes = [size or 0 for size in shaped.sizes]
        places = (build.number(n).digits(sizes) for n in range(shaped.static_elements))
        return [build.load(tensor, *place) for place in places]
    assert tensor.producer
    if tensor.producer.name == "tensor.from_elements":
        return tensor.producer.operands
    literals = literals_of(tensor.producer.properties["value"])
    return [build.constant(literal, shaped.element) for literal in literals]


def literals_of(value: str | None) -> list[str]:
    """Of a small dense attribute, row by row."""
    given = Elements.of(value)
    assert given and given.literals is not None
    count = Shaped.of(attributes.type_of(value)).static_elements
    return re.findall(r"[^\[\], ]+", given.literals) * (1 if given.splat is None else count)


def scalar_of(build: Builder, tensor: Value) -> Value:
    return elements_of(build, tensor)[0]


def from_elements(build: Builder, elements: Sequence[Value], sizes: Sequence[int | None]) -> Value:
    type = Shaped(tuple(sizes), elements[0].type).tensor
    return build.make("tensor.from_elements", type, *elements)


def indices_of(build: Builder, tensor: Value) -> list[Index]:
    """Of a tensor of sizes or offsets."""
    found: list[Index] = []
    for element in elements_of(build, tensor):
        terms = _polynomial(element)
        found.append(terms.get((), 0) if terms.keys() <= {()} else build.as_index(element))
    return found


def are_equal(first: Index, second: Index) -> bool:
    """Whether that is certain."""
    return _polynomial(first) == _polynomial(second)


def have_equal_products(first: Iterable[Index], second: Iterable[Index]) -> bool:
    return _product(first) == _product(second)


def _product(factors: Iterable[Index]) -> _Polynomial:
    return functools.reduce(_times, map(_polynomial, factors), _polynomial(1))


def _polynomial(number: Index, depth: int = 8) -> _Polynomial:
    """Sizes are taken to fit their integer types."""
    if isinstance(number, int):
        return {(): number} if number else {}
    number = number.behind(*_CASTS)
    if (known := attributes.constant_integer(number)) is not None:
        return _polynomial(known)
    if op := number.made_by("tensor.dim"):
        axis = attributes.constant_integer(op.operands[1])
        return {((id(number), 0) if axis is None else (id(op.operands[0]), axis),): 1}
    if not depth or not (op := number.made_by("arith.addi", "arith.subi", "arith.muli")):
        return {((id(number), 0),): 1}
    left, right = (_polynomial(operand, depth - 1) for operand in op.operands)
    if op.name == "arith.muli":
        return _times(left, right)
    total = Counter(left)
    (total.update if op.name == "arith.addi" else total.subtract)(right)
    return {term: factor for term, factor in total.items() if factor}


def _times(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    total: Counter[tuple[tuple[int, int], ...]] = Counter()
    for one, factor in left.items():
        total.update({tuple(sorted(one + other)): factor * by for other, by in right.items()})
    return {term: factor for term, factor in total.items() if factor}
