import pytest

from scons_mlir import ir
from scons_mlir.ir.syntax import quote, unquote
from support import CASES, tool

AWKWARD = r"""
#set = affine_set<(d0) : (d0 - 1 >= 0)>
func.func private @outside(tuple<i32, f32>) -> (() -> ())
func.func @"a name"(%c: i1, %i: index) -> i32 attributes {note = "#map, (\22 -> {", "odd key"} {
  affine.if #set(%i) {
  }
  cf.br ^second
^third:
  return %late : i32
^second:
  %late = arith.constant 1 : i32
  cf.cond_br %c, ^third, ^second
}
"""


@pytest.mark.parametrize(
    "text",
    [
        AWKWARD,
        "",
        *((CASES / f"{n}.mlir").read_text() for n in ("padded_pool", "resource_weights")),
    ],
    ids=["awkward", "empty", "regions", "resources"],
)
def test_what_is_read_and_written_is_the_same_module(text):
    def print_as(text, *options):
        return tool("new", "mlir-opt", *options, input=text.encode())

    module = ir.parse(print_as(text, "--mlir-print-op-generic"))
    assert print_as(str(module)) == print_as(text)


def test_any_text_survives_as_a_string():
    text = 'a "quote", a \\, é and $0\n'
    assert unquote(quote(text)) == text
    printed = tool("new", "mlir-opt", input=f"func.func private @{quote(text)}()".encode())
    assert unquote(printed[printed.index("@") : printed.rindex("()")]) == text


def test_a_strided_type_is_contiguous_when_its_strides_say_so():
    view = ir.Shaped.of("memref<2x3xf32, strided<[3, 1], offset: ?>>")
    assert view.at_offset(0).memref == "memref<2x3xf32>"
    columns = ir.Shaped.of("memref<2x?xbf16, strided<[8, 1], offset: 4>>")
    assert columns.at_offset(0).memref == "memref<2x?xbf16, strided<[8, 1]>>"
