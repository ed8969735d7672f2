"""Stub files: functions whose sizes and element type are left as `${…}`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError, suggestion
from scons_mlir.ir import types

SHIPPED = {file.stem: file for file in sorted(Path(__file__).with_name("stubs").glob("*.mlir"))}

#: Each element type, with the one that its sums are taken in.
_SUM_TYPES = {
    **{"f16": "f32", "bf16": "f32", "f32": "f32", "f64": "f64"},
    **{"i8": "i32", "i16": "i32", "i32": "i32", "i64": "i64"},
}
_LARGEST_SIZE = 2**40
_DEFINITION = re.compile(
    r"^(?:[ \t]*//.*\n)*[ \t]*(?:func\.func +(?:private +)?(@[\w.]+)|([!#][\w.]+) *=)", re.M
)
_PLACEHOLDER = re.compile(r"\$\{(.*?)\}")


class _Definition(NamedTuple):
    line: int
    text: str


class Stub:
    def __init__(self, name: str) -> None:
        """`name` is a file, or one of SHIPPED."""
        path = Path(name).expanduser()
        self.name = name
        if not path.is_file():
            if not (shipped := SHIPPED.get(name.lower().removesuffix(".mlir"))):
                raise UserError(f"there is no stub '{name}'. {suggestion(name, SHIPPED)}")
            path = shipped
        text = path.read_text("utf-8-sig", errors="replace")
        found = list(_DEFINITION.finditer(text))
        ends = [*(start.start() for start in found[1:]), len(text)]
        self._definitions = {
            start[1] or start[2]: _Definition(
                text.count("\n", 0, start.start()) + 1, text[start.start() : end]
            )
            for start, end in zip(found, ends, strict=False)
        }

    def functions(self) -> list[str]:
        return [name[1:] for name in self._definitions if name.startswith("@")]

    def summary(self, function: str) -> str:
        """The comment above it."""
        comments = re.findall(r"//(.*)", self._definitions[f"@{function}"].text.split("func.")[0])
        return " ".join(map(str.strip, comments))

    def size_count(self, function: str) -> int:
        text = "".join(definition.text for definition in self._needed_by(function).values())
        numbers = re.findall(r"SZ(\d+)", " ".join(_PLACEHOLDER.findall(text)))
        return max(map(int, numbers), default=0)

    def instantiate(self, function: str, type: str, sizes: Sequence[int]) -> str:
        """A model with this one public function, and the aliases and functions that it uses."""
        if function not in self.functions():
            raise UserError(
                f"{self.name} has no function '{function}'. "
                + suggestion(function, self.functions())
            )
        if len(sizes) != (wanted := self.size_count(function)):
            raise UserError(
                f"{function} takes {wanted} size(s), not {len(sizes)}. {self.summary(function)}"
            )
        values = _type_names(type) | {f"SZ{n}": size for n, size in enumerate(sizes, 1)}
        parts = []
        for name, definition in self._needed_by(function).items():
            visibility = "" if name == f"@{function}" else "private "
            text = self._fill(definition, values)
            parts.append(re.sub(r"func\.func +(private +)?@", f"func.func {visibility}@", text))
        return "".join(parts).strip() + "\n"

    def _needed_by(self, function: str) -> dict[str, _Definition]:
        names = [f"@{function}"]
        for name in names:  # it grows
            used = re.findall(r"[@!#][\w.]+", re.sub(r"//.*", "", self._definitions[name].text))
            names += sorted((self._definitions.keys() & used) - {*names})
        return {name: each for name, each in self._definitions.items() if name in names}

    def _fill(self, definition: _Definition, values: dict[str, Any]) -> str:
        import jinja2.sandbox

        expressions = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)

        def value_of(found: re.Match[str]) -> str:
            line = definition.line + definition.text.count("\n", 0, found.start())
            place = f"{self.name}:{line}: {found[0]}"
            if found[1] == "FLOAT_TYPE" and found[1] not in values:
                raise UserError(f"{place}: this function takes floats, not {values['TYPE']}")
            try:
                value = expressions.compile_expression(found[1], undefined_to_none=False)(values)
                text = str(value)
            except (jinja2.TemplateError, ArithmeticError, TypeError) as error:
                raise UserError(f"{place}: {error}. It may use {', '.join(values)}.") from None
            if type(value) is int and not 0 < value <= _LARGEST_SIZE:
                raise UserError(
                    f"{place} is {value}, and must be from 1 to 2^40. Give other sizes."
                )
            return text

        return _PLACEHOLDER.sub(value_of, definition.text)


def _type_names(type: str) -> dict[str, Any]:
    if type not in _SUM_TYPES:
        raise UserError(f"unknown element type '{type}'. Choose from: {', '.join(_SUM_TYPES)}.")
    is_float = types.is_float(type)
    kind, widen = ("f", "extf") if is_float else ("i", "extsi")
    return {
        "TYPE": type,
        **({"FLOAT_TYPE": type} if is_float else {}),
        "SUM_TYPE": _SUM_TYPES[type],
        "ZERO": "0.0" if is_float else "0",
        "ADD_OP": f"arith.add{kind}",
        "MUL_OP": f"arith.mul{kind}",
        "DIV_OP": "arith.divf" if is_float else "arith.divsi",
        "MAX_OP": "arith.maximumf" if is_float else "arith.maxsi",
        "WIDEN_OP": "arith.bitcast" if _SUM_TYPES[type] == type else f"arith.{widen}",
    }
