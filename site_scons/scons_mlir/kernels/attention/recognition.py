"""Finds softmax(f(Q Kᵀ)) V among linalg ops, starting from the second product.

`f` is any elementwise work: a scale, masks, a bias or a cap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from scons_mlir.analysis.contraction import Contraction, Factor
from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.kernel import typical
from scons_mlir.ir import Op, Value, attributes
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.tensors import behind_reshapes
from scons_mlir.kernels.attention.formulas import (
    RESHAPING,
    Applied,
    Axis,
    Element,
    Formula,
    Formulas,
    Index,
    Point,
    Split,
    axes_in,
    axes_of,
    element_at,
    number_of,
    operands_of,
    point_of,
    within,
)
from scons_mlir.kernels.vectors import is_vectorisable

LOWEST = -3.4028234663852886e38
#: With fewer queries for each key the scores are few, and vectors along the queries half empty.
_FEWEST_ROWS = 12
_MANY_KEYS = 256
#: A tile's queries and results are on the stack.
_LARGEST_HEAD = 256
#: Elementwise ops that a score is followed through, and that a mask may take to recompute.
_DEEPEST, _CHEAP = 8, 40


@dataclass(frozen=True)
class Found:
    product: Op
    #: Of the product's result.
    indices: tuple[Index, ...]
    #: The axis along the keys, and those that a score sums over.
    column: Axis
    depth: Index
    query: Element
    key: Element
    value: Element
    #: The product of a query and a key, and the score as a formula of it.
    dot: Element
    score: Formula
    #: What the sum of a row's powers is raised to, so that a row that is masked whole gives zeros.
    least_total: float | None
    #: If the division by that sum follows the product: the elementwise op, and the op in its body.
    division: tuple[Op, Op] | None
    #: The ops that compute the powers and what follows from them, and all that it stands for.
    softmax: set[Op]
    replaced: set[Op]


class _NoMatch(Exception):
    pass


def find_attention(
    product: Generic, sole_user: Callable[[Value], Op | None], splits_keys: bool
) -> Found | None:
    contraction = _sum_of_products(product)
    if not contraction or len(product.reductions) != 1:
        return None
    (start,), (loop,) = product.outputs, product.reductions
    for shares, values in (factors := (contraction.left, contraction.right), factors[::-1]):
        if shares.prologue or not as_map(
            product.inputs[shares.position].behind(*RESHAPING).producer
        ):
            continue
        along = values.access.plain_loops.index(loop)
        column = Axis(product.inputs[values.position], along, may_split=False)
        axes = [axes_of(start, [n]) for n in range(start.shaped.rank)]
        while True:
            indices = tuple(tuple(leaf for axis in each for leaf in axis.leaves) for each in axes)
            try:
                matcher = _Matcher(product, indices, column, splits_keys)
                return matcher.match(shares, values, sole_user)
            except Split:
                continue
            except _NoMatch:
                break
    return None


def _sum_of_products(generic: Generic) -> Contraction | None:
    """One in f32 that starts from zero, has no windows, and whose factors both take every term."""
    contraction = Contraction.of(generic) if generic.is_simple_reduction else None
    if not contraction or not generic.op.results or generic.op.result.element != "f32":
        return None
    reads = contraction.left.access, contraction.right.access
    is_plain = all(read.is_permutation and read.loops >= {*generic.reductions} for read in reads)
    return contraction if is_plain and _start(generic) == 0 else None


def _start(reduction: Generic) -> float | None:
    tensor = reduction.outputs[0].behind(*RESHAPING)
    if scalar := filled_with(tensor):
        return number_of(scalar)
    splat = attributes.splat(tensor)
    return attributes.real(f"{splat} : f32") if splat else None


class _Matcher(Formulas):
    def __init__(
        self, product: Generic, indices: tuple[Index, ...], column: Axis, splits_keys: bool
    ) -> None:
        super().__init__()
        self.splits_keys = splits_keys
        self.product, self.indices, self.column = product, indices, column
        self.point = point_of(product.accesses[-1], indices) | {product.reductions[0]: (column,)}
        #: The axes along which the values do not vary.
        self.rows: set[Axis] = set()
        self.dot: Element | None = None
        self.expanded: dict[Formula, Formula] = {}

    def match(self, left: Factor, right: Factor, sole_user: Callable[[Value], Op | None]) -> Found:
        shares = self._see(self._factor(self.product, left, self.point))
        power, total, division = shares, None, None
        if not operands_of(shares, "math.exp"):
            power, total = self._quotient(shares)
        score, peak = self._operands(self._operands(power, "math.exp")[0], "arith.subf")
        softmax, value = {*self.opened}, self._unmoved(self.product, right, self.point)
        self.rows = {axis for index in self.indices for axis in index} - value.axes
        if total is None:
            total, division = self._later_total(sole_user(self.product.op.result))

        before = {*self.opened}
        total, least_total = self._raised(total)
        summed, zero = self._reduced(total, "arith.addf")
        summed = self._operands(summed, "math.exp")[0]
        score_again, peak_again = self._operands(summed, "arith.subf")
        softmax |= self.opened - before
        score = self._expand(score)
        _require(zero == 0 and self._expand(score_again) == score)
        for each in (peak, peak_again):
            floor = self._floor_of(each, score)
            _require(floor <= LOWEST and (floor > -math.inf or least_total is None))
        _require(least_total is None or 0 < least_total <= 1)

        if not self.dot or self.dot not in within(score):
            raise _NoMatch
        query, key, depth = self._factors(self.dot)
        columns = value.axes - self.dot.axes - {self.column}
        _require(not columns & axes_in(score))
        _require(all(map(is_vectorisable, self.opened)))
        rows = math.prod(typical(axis.size) for axis in self.rows - key.axes)
        keys = typical(self.column.size)
        _require((rows >= _FEWEST_ROWS and keys > 1) or (self.splits_keys and keys >= _MANY_KEYS))
        for head in (depth, columns):
            _require(1 < math.prod(axis.size or 0 for axis in head) <= _LARGEST_HEAD)
        return Found(
            product=self.product.op,
            indices=self.indices,
            column=self.column,
            depth=depth,
            query=query,
            key=key,
            value=value,
            dot=self.dot,
            score=score,
            least_total=least_total,
            division=division,
            softmax=softmax,
            replaced=self.opened | {self.product.op},
        )

    def _see(self, formula: Formula) -> Formula:
        """Through elementwise ops, to the last arithmetic. Adding zero to a share is none."""
        if isinstance(formula, Element) and (opened := self.open(formula)) is not None:
            return self._see(opened)
        terms = operands_of(formula, "arith.addf")
        return self._see(terms[0]) if terms and number_of(terms[1]) == 0 else formula

    def _operands(self, formula: Formula, name: str) -> tuple[Formula, ...]:
        operands = operands_of(self._see(formula), name)
        _require(bool(operands))
        return operands

    def _quotient(self, formula: Formula) -> tuple[Formula, Formula]:
        """TOSA has no division, and multiplies by a reciprocal."""
        factors = operands_of(formula, "arith.mulf")
        for first, second in (factors, factors[::-1]) if factors else ():
            inverse = operands_of(self._see(second), "arith.divf")
            if inverse and number_of(inverse[0]) == 1:
                return first, inverse[1]
        above, below = self._operands(formula, "arith.divf")
        return above, below

    def _later_total(self, user: Op | None) -> tuple[Formula, tuple[Op, Op]]:
        result, finish = self.product.op.result, as_map(user)
        if not finish or result not in finish.inputs:
            raise _NoMatch
        position = finish.inputs.index(result)
        read, mixed = finish.accesses[position], finish.op.body.arguments[position]
        _require(read.is_permutation_of(finish.parallel))
        values = self.body(finish, point_of(read, self.indices))
        uses = [op for op in finish.op.body.ops if mixed in op.operands]
        if not values or len(uses) != 1 or not uses[0].results:
            raise _NoMatch
        above, total = self._quotient(values[uses[0].result])
        _require(above == values[mixed])
        return total, (finish.op, uses[0])

    def _raised(self, formula: Formula) -> tuple[Formula, float | None]:
        """What is raised to at least a constant, and that constant. NaN stays."""
        formula = self._see(formula)
        if (both := operands_of(formula, "arith.maximumf")) and number_of(both[1]) is not None:
            return both[0], number_of(both[1])
        if chosen := operands_of(formula, "arith.select"):
            test, least, other = chosen
            is_less = operands_of(test, "arith.cmpf") == (other, least)
            if is_less and isinstance(test, Applied) and attributes.predicate(test.op) == "olt":
                _require(number_of(least) is not None)
                return other, number_of(least)
        return formula, None

    def _floor_of(self, peak: Formula, score: Formula) -> float:
        """The least that it can be, if it is otherwise the greatest score of the row."""
        peak, least = self._raised(peak)
        term, start = self._reduced(peak, "arith.maximumf", "arith.maxnumf")
        _require(self._expand(term) == score)
        return max(-math.inf if n is None or math.isnan(n) else n for n in (start, least))

    def _reduced(self, formula: Formula, *combiners: str) -> tuple[Formula, float]:
        """The term and the start of a reduction along the keys."""
        element = self._see(formula)
        found = self.producer(element) if isinstance(element, Element) else None
        if not found or len(found[0].reductions) != 1:
            raise _NoMatch
        generic, point = found
        values = self.body(generic, point | {generic.reductions[0]: (self.column,)}) or {}
        so_far = generic.op.body.arguments[len(generic.inputs)]
        terms = operands_of(values.get(generic.op.body.ops[-1].operands[0]), *combiners)
        is_undefined = generic.outputs[0].behind(*RESHAPING).made_by("tensor.empty")
        start = -math.inf if is_undefined else _start(generic)  # some exporters start a maximum so
        if so_far not in terms or start is None:
            raise _NoMatch
        return terms[terms[0] is so_far], start

    def _expand(self, formula: Formula) -> Formula:
        """Down to the first product, and to what is smaller than the scores or costly."""
        if formula not in self.expanded:
            self.expanded[formula] = self._expansion(formula)
        return self.expanded[formula]

    def _expansion(self, formula: Formula) -> Formula:
        if isinstance(formula, Applied):
            return self.applied(formula.op, list(map(self._expand, formula.operands)))
        if not isinstance(formula, Element):
            return formula
        if scalar := filled_with(formula.tensor):
            return scalar
        if not self._is_like_scores(formula):
            return formula
        before, is_needed = {*self.opened}, self._leads_to_dot(formula, _DEEPEST)
        opened = self.open(formula)
        if opened is not None and is_needed:
            return self._expand(opened)
        if opened is not None and self._is_cheap(whole := self._expand(opened)):
            return whole
        self.opened = before
        return formula

    def _is_like_scores(self, element: Element) -> bool:
        return self.column in element.axes and bool(element.axes & self.rows)

    def _leads_to_dot(self, formula: Formula, depth: int) -> bool:
        if not isinstance(formula, Element) or not self._is_like_scores(formula) or not depth:
            return False
        generic = Generic.of(formula.tensor.behind(*RESHAPING).producer)
        if generic and _sum_of_products(generic) and self.rows <= formula.axes:
            self.dot = self.dot or formula
            return self.dot == formula
        opened = self.open(formula)
        return opened is not None and any(self._leads_to_dot(n, depth - 1) for n in within(opened))

    def _is_cheap(self, mask: Formula) -> bool:
        """Whether recomputing it, for each head, is about as quick as reading it."""
        applied = [each for each in within(mask) if isinstance(each, Applied)]
        for each in applied:
            if each.op.name == "tensor.extract":
                if self.rows & axes_in(each):
                    return False
            elif not each.op.name.startswith("arith.") or each.op.name in DIVISIONS:
                return False
        reads = [n for n in within(mask) if isinstance(n, Element) and self._is_like_scores(n)]
        return len(applied) <= _CHEAP and len(reads) < 2

    def _factors(self, dot: Element) -> tuple[Element, Element, Index]:
        found = self.producer(dot)
        if not found or not (contraction := _sum_of_products(found[0])):
            raise _NoMatch
        (generic, point), left = found, contraction.left
        self.opened.add(generic.op)
        for loop in generic.reductions:
            tensor, axis = generic.inputs[left.position], left.access.plain_loops.index(loop)
            point[loop] = tuple(replace(each, may_split=False) for each in axes_of(tensor, [axis]))
        factors = [self._unmoved(generic, each, point) for each in (left, contraction.right)]
        query, key = sorted(factors, key=lambda each: self.column in each.axes)
        _require(self.column in key.axes - query.axes)
        return query, key, tuple(axis for loop in generic.reductions for axis in point[loop])

    def _factor(self, generic: Generic, factor: Factor, point: Point) -> Element:
        element = element_at(generic.inputs[factor.position], factor.access, point)
        assert element
        return element

    def _unmoved(self, generic: Generic, factor: Factor, point: Point) -> Element:
        """Before the kernels that only transpose, repeat or widen it."""
        element = self._factor(generic, factor, point)
        while (move := as_map(element.tensor.behind(*RESHAPING).producer)) and _only_moves(move):
            moved = self.open(element)
            source = (*operands_of(moved, "arith.extf"), moved)[0]
            if not isinstance(source, Element):
                break
            element = source
        _require(not attributes.splat(behind_reshapes(element.tensor)))  # it would be folded
        return element


def _only_moves(generic: Generic) -> bool:
    """One that finishes a reduction costs nothing, and is part of that kernel and its name."""
    if len(generic.inputs) != 1 or {op.name for op in generic.op.body.ops[:-1]} - {"arith.extf"}:
        return False
    source = Generic.of(generic.inputs[0].producer)
    is_whole = generic.accesses[0].is_permutation_of(generic.parallel)
    return not (source and source.reductions and is_whole)


def _require(condition: bool) -> None:
    if not condition:
        raise _NoMatch
