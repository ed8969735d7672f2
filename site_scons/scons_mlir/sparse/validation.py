"""Checks the indices in a matrix's arrays once, so that the loops over its entries need not."""

from collections.abc import Callable

from scons_mlir.ir import Block, Builder, Op, Shaped, Value, linalg, tensors
from scons_mlir.sparse.bounds import IN_BOUNDS


def require_coordinates(host: Builder, coordinates: Value, size: Value) -> None:
    def is_inside(build: Builder, coordinate: Value) -> Value:
        return build.compare("ult", _as_index(build, coordinate), size)

    _require_each(host, coordinates, is_inside, "a sparse matrix has an index outside its shape")


def require_positions(host: Builder, positions: Value, count: Value) -> None:
    last = host.binary("subi", host.open_sizes(positions)[0], 1)

    def is_in_order(build: Builder, position: Value) -> Value:
        following = build.load(
            positions, (build.number(build.loop_index(0)) + 1).at_most(last).value
        )
        build.ops[-1].attributes[IN_BOUNDS] = None
        start, end = _as_index(build, position), _as_index(build, following)
        return build.binary(
            "andi", build.compare("ule", start, end), build.compare("ule", end, count)
        )

    message = "a sparse matrix's positions decrease, or pass the number of its entries"
    _require_each(host, positions, is_in_order, message)


def _require_each(
    host: Builder, array: Value, test: Callable[[Builder, Value], Value], message: str
) -> None:
    body = Block([Value(Shaped.of(array.type).element), Value("i32")])
    build = Builder(body.ops)
    build.require(test(build, body.arguments[0]), message)
    build.add(Op("linalg.yield", [build.binary("addi", body.arguments[1], 1)]))
    unused = tensors.filled(host, host.constant(0, "i32"), [])
    host.add(linalg.generic([array], unused, body, [linalg.identity(1)], 1))


def _as_index(build: Builder, stored: Value) -> Value:
    return build.cast("arith.index_castui", stored, "index")
