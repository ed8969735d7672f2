"""Writes cases as one function, in the TOSA of one release of MLIR."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tosa_numbers import FORMATS, Array, Tensor, stored, wrapped

ERAS = (17, 18, 19, 20, 21, 22)

#: No executable takes or gives i48, so a cast goes between.
_CARRIERS = {"i48": "i64"}
#: What stands for these types in the form `quantized`. No result depends on its numbers.
QUANTIZED = {
    "i4": "!quant.uniform<i4:f32, 0.25>",
    "i8": "!quant.uniform<i8<-127:127>:f32, 0.5:-3>",
    "ui8": "!quant.uniform<u8:f32, 0.125:131>",
    "i16": "!quant.uniform<i16:f32, 2.0e-03>",
}
_OLD_NAMES = {"intdiv": {17: "div", 18: "div", 19: "int_div", 20: "int_div"}}
_OLD_NAMES["reduce_product"] = dict.fromkeys((17, 18, 19, 20), "reduce_prod")
#: Lists that are operands of type !tosa.shape, with the first release in which they are.
_SHAPES = {"multiples": 20, "padding": 20}
_SHAPES |= dict.fromkeys(("new_shape", "start", "size", "scale", "offset", "border"), 21)


class Value(NamedTuple):
    name: str
    type: str


def carried(tensor: Tensor) -> Tensor:
    """With the type that it has outside the function."""
    return Tensor(tensor.data, _CARRIERS.get(tensor.type, tensor.type))


def _type(shape: Sequence[int | str], element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def _literal(number: Any, type: str) -> str:
    if type == "i1":
        return "true" if number else "false"
    if type not in FORMATS:
        return str(int(number))
    if math.isfinite(number):
        return f"{number:.17e}"
    pattern = stored(Tensor(number, type)).view("u2" if type == "f16" else "u4")
    return f"0x{int(pattern) >> 16 * (type == 'bf16'):X}"


def _elements(data: Array, type: str) -> str:
    if not data.ndim:
        return _literal(data, type)
    return f"[{', '.join(_elements(row, type) for row in data)}]"


def _array(numbers: Sequence[int], type: str = "i64") -> str:
    return f"array<{type}: {', '.join(map(str, numbers))}>"


class Function:
    def __init__(self, era: int) -> None:
        self.era = era
        self.inputs: list[Array] = []
        self._arguments: list[Value] = []
        self._results: list[Value] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def add(self, case: Tensor, form: str) -> None:
        self._known: dict[Tensor, Value] = {}
        self._is_open = form == "open"
        self._elements = QUANTIZED if form == "quantized" else {}
        result = self._value(case)
        if case.type in _CARRIERS:
            result = self._op("cast", [result], {}, self._type_of(carried(case)))
        self._results.append(result)

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}: {type}" for name, type in self._arguments)
        names, types = (", ".join(column) for column in zip(*self._results, strict=True))
        lines = "".join(f"  {line}\n" for line in (*self._lines, f"return {names} : {types}"))
        return f"func.func @cases({arguments}) -> ({types}) {{\n{lines}}}\n"

    def _type_of(self, tensor: Tensor) -> str:
        sizes = list(tensor.data.shape)
        shape = ["?", *sizes[1:]] if self._is_open and sizes[1:] else sizes
        return _type(shape, self._elements.get(tensor.type, tensor.type))

    def _new(self, type: str) -> Value:
        return Value(f"%v{next(self._numbers)}", type)

    def _value(self, tensor: Tensor, is_fixed: bool = False) -> Value:
        if tensor not in self._known:
            self._known[tensor] = (
                self._computed(tensor) if tensor.op else self._input(tensor, is_fixed)
            )
        return self._known[tensor]

    def _input(self, tensor: Tensor, is_fixed: bool) -> Value:
        if tensor.is_constant:
            return self._constant(tensor.data, tensor.type)
        outer, inner = (
            _type(each.data.shape, each.type) if is_fixed else self._type_of(each)
            for each in (carried(tensor), tensor)
        )
        self._arguments.append(argument := self._new(outer))
        self.inputs.append(stored(carried(tensor)))
        return argument if outer == inner else self._op("cast", [argument], {}, inner)

    def _constant(self, numbers: Array, element: str, is_data: bool = True) -> Value:
        data, quantized = np.asarray(numbers), self._elements.get(element) if is_data else None
        if self._elements and element == "ui8" and self.era < 22:  # until then, it has no sign
            data, element = wrapped(data, "i8"), "i8"
        type, result = (_type(data.shape, each) for each in (element, quantized or element))
        is_splat = data.tobytes() == data.flat[0].tobytes() * data.size
        elements = _elements(data.flat[0] if is_splat else data, element)
        return self._op("const", [], {self._value_name: f"dense<{elements}> : {type}"}, result)

    def _shape(self, numbers: Array) -> Value:
        flat = np.ravel(numbers).tolist()
        value = f"dense<{flat}> : tensor<{len(flat)}xindex>"
        return self._op("const_shape", [], {self._value_name: value}, f"!tosa.shape<{len(flat)}>")

    @property
    def _value_name(self) -> str:
        return "values" if self.era >= 21 else "value"

    def _op(
        self, op: str, operands: Sequence[Value], given: dict[str, str], *types: str, body: str = ""
    ) -> Value:
        """The first result. The others follow its name with #1 and so on."""
        name, result = _OLD_NAMES.get(op, {}).get(self.era, op), self._new(types[0])
        names, taken = (", ".join(value[n] for value in operands) for n in range(2))
        is_generic = self.era == 17 or op == "const" or body
        head = f'"tosa.{name}"({names}) {body}' if is_generic else f"tosa.{name} {names}"
        results = f"({', '.join(types)})" if types[1:] else types[0]
        entries = ", ".join(f"{key} = {value}" for key, value in given.items())
        self._lines.append(
            f"{result.name}{f':{len(types)}' * (len(types) > 1)} = {head} "
            f"{f'{{{entries}}} ' * bool(entries)}: ({taken}) -> {results}"
        )
        return Value(f"{result.name}#0", types[0]) if types[1:] else result

    def _computed(self, case: Tensor) -> Value:
        is_weighted = "conv" in case.op or case.op == "fully_connected"
        operands = [self._value(x, is_weighted and n > 0) for n, x in enumerate(case.operands)]
        type = self._type_of(case)
        if case.op == "cond_if":
            return self._branch(operands, type)
        if case.op == "while_loop":
            return self._loop(operands, type)
        given = self._attributes(case, operands)
        if "fft" not in case.op:
            return self._op(case.op, operands, given, type)
        first = self._op(case.op, operands, given, type, type)
        return Value(first.name.replace("#0", f"#{case.position}"), type)

    def _attributes(self, case: Tensor, operands: list[Value]) -> dict[str, str]:
        """Appends to `operands` those of the case's attributes that this release passes so."""
        left = {key: value for key, value in case.attributes.items() if key not in ("to", "part")}
        given = self._rescale(case, left, operands) if case.op == "rescale" else {}
        given |= self._zero_points(case, left, operands)
        era, source = self.era, case.operands[0].type
        if case.op == "mul":
            shift = left.pop("shift", 0)
            if era >= 21 or (era == 20 and source == "i32"):
                operands.append(self._constant([shift], "i8", is_data=False))
            elif era < 20:
                given["shift"] = f"{shift} : {'i32' if era == 17 else 'i8'}"
        if case.op == "clamp":
            for side, bound in (("min", left.pop("low")), ("max", left.pop("high"))):
                if era >= 21:
                    given[f"{side}_val"] = f"{_literal(bound, source)} : {source}"
                else:
                    real, whole = (bound, 0) if source in FORMATS else (0, bound)
                    given[f"{side}_fp"] = f"{_literal(real, 'f32')} : f32"
                    given[f"{side}_int"] = f"{whole} : i64"
        if case.op == "transpose_conv2d" and era <= 20:
            left["out_shape"] = case.data.shape
        if case.op != "avg_pool2d" and (era < 20 or case.op == "fully_connected"):
            left.pop("acc_type", None)
        if case.op == "reshape" and self._is_open:
            left["new_shape"] = [-1, *left["new_shape"][1:]]
        for key, value in left.items():
            if era >= _SHAPES.get(key, math.inf):
                operands.append(self._shape(value))
            elif key == "padding" or (key == "perms" and era <= 20):
                operands.append(self._constant(value, "i32"))
            elif key == "value":
                operands.append(self._constant([value] if era >= 21 else value, source))
            else:
                given[key] = self._attribute(key, value)
        return given

    def _attribute(self, key: str, value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int):
            return f"{value} : {'i64' if self.era == 17 else 'i32'}"
        if isinstance(value, str):
            return value if key == "acc_type" or self.era >= 22 else f'"{value}"'
        return _array(value, "i32" if key == "perms" else "i64")

    def _zero_points(
        self, case: Tensor, left: dict[str, Any], operands: list[Value]
    ) -> dict[str, str]:
        types = [each.type for each in case.operands[:2]]
        if "zero_points" in left:
            numbers = left.pop("zero_points")
            kind, names = ("matmul", "a b") if case.op == "matmul" else ("conv", "input weight")
        elif case.op in ("negate", "avg_pool2d", "rescale"):
            numbers = left.pop("input_zp", 0), left.pop("output_zp", 0)
            kind, names, types = "unary", "input output", [types[0], case.type]
        else:
            return {}
        fields = {f"{name}_zp": n for name, n in zip(names.split(), numbers, strict=True)}
        if self.era >= 21:
            for number, type in zip(numbers, types, strict=True):
                number = number if type in FORMATS else wrapped(number, type)
                operands.append(self._constant([number], type, is_data=False))
        elif case.op == "rescale":
            return {name: f"{number} : i32" for name, number in fields.items()}
        elif types[0] not in FORMATS and (kind != "unary" or any(numbers)):
            text = ", ".join(f"{name} = {number}" for name, number in fields.items())
            return {"quantization_info": f"#tosa.{kind}_quant<{text}>"}
        return {}

    def _rescale(self, case: Tensor, left: dict[str, Any], operands: list[Value]) -> dict[str, str]:
        multiplier, shift = left.pop("multiplier"), left.pop("shift")
        left["per_channel"] = len(shift) > 1
        if self.era <= 20:
            del left["input_unsigned"], left["output_unsigned"]
            shifts = _array(shift, "i32" if self.era == 17 else "i8")
            return {"multiplier": _array(multiplier, "i32"), "shift": shifts}
        left["rounding_mode"] = "DOUBLE_ROUND" if left.pop("double_round") else "SINGLE_ROUND"
        operands.append(
            self._constant(multiplier, "i32" if left["scale32"] else "i16", is_data=False)
        )
        operands.append(self._constant(shift, "i8", is_data=False))
        return {}

    def _block(self, types: Sequence[str]) -> list[Value]:
        arguments = [self._new(type) for type in types]
        self._lines.append(f"^bb0({', '.join(f'{n}: {type}' for n, type in arguments)}):")
        return arguments

    def _regions_since(self, start: int) -> str:
        """Takes back the lines from there on. An empty one ends a region."""
        text = "\n".join(line or "}, {" for line in self._lines[start:-1])
        del self._lines[start:]
        return f"({{\n{text}\n}})"

    def _yield(self, *values: Value) -> None:
        names, types = (", ".join(column) for column in zip(*values, strict=True))
        self._lines += [f'"tosa.yield"({names}) : ({types}) -> ()', ""]

    def _branch(self, operands: Sequence[Value], type: str) -> Value:
        start = len(self._lines)
        for op in ("add", "sub"):
            self._yield(self._op(op, self._block([x.type for x in operands[1:]]), {}, type))
        return self._op("cond_if", operands, {}, type, body=self._regions_since(start))

    def _loop(self, operands: Sequence[Value], type: str) -> Value:
        types = [each.type for each in operands]
        zero, one = self._constant(0, "i32"), self._constant(1, "i32")
        nothing = self._constant([[-0.0]], "f32") if "f32" in type else self._constant([[0]], "i32")
        start = len(self._lines)
        self._yield(self._op("greater", [self._block(types)[1], zero], {}, "tensor<i1>"))
        x, count = self._block(types)
        self._yield(
            self._op("sub", [nothing, x], {}, x.type), self._op("sub", [count, one], {}, count.type)
        )
        return self._op("while_loop", operands, {}, *types, body=self._regions_since(start))
