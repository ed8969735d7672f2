import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_each_element, run_in_torch
from support import Project, refusal

ROW, PLANE = "!torch.vtensor<[?],f32>", "!torch.vtensor<[?,?],f32>"
THREE, WHOLE = "!torch.vtensor<[3],f32>", "!torch.vtensor<[1],si64>"
ANY = "!torch.vtensor<[?,?,?],f32>"
#: What the FX importer never writes.
WRITTEN = f"""
func.func @remainder(%x: {ROW}) -> {ROW} {{
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %by = torch.constant.int -4
  %n = torch.aten.size.int %x, %0 : {ROW}, !torch.int -> !torch.int
  %open = torch.aten.remainder.int %n, %by : !torch.int, !torch.int -> !torch.int
  %large = torch.constant.int {2**62 + 8}
  %odd = torch.aten.add.int %large, %1 : !torch.int, !torch.int -> !torch.int
  %folded = torch.aten.remainder.int %odd, %by : !torch.int, !torch.int -> !torch.int
  %y = torch.aten.add.Scalar %x, %open, %folded : {ROW}, !torch.int, !torch.int -> {ROW}
  return %y : {ROW}
}}
func.func @if_positive(%x: {ROW}) -> {ROW} {{
  %zero = torch.constant.float 0.0
  %top = torch.aten.max %x : {ROW} -> !torch.vtensor<[],f32>
  %most = torch.aten.item %top : !torch.vtensor<[],f32> -> !torch.float
  %holds = torch.aten.gt.float %most, %zero : !torch.float, !torch.float -> !torch.bool
  %n = torch.aten.Int.bool %holds : !torch.bool -> !torch.int
  %y = torch.aten.fill.Scalar %x, %n : {ROW}, !torch.int -> {ROW}
  return %y : {ROW}
}}
func.func @broadcast(%x: {ROW}) -> {THREE} {{
  %3 = torch.constant.int 3
  %sizes = torch.prim.ListConstruct %3 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.broadcast_to %x, %sizes : {ROW}, !torch.list<int> -> {THREE}
  return %y : {THREE}
}}
func.func @last_row(%x: {ANY}) -> {ROW} {{
  %0 = torch.constant.int 0
  %last = torch.constant.int -1
  %plane = torch.aten.squeeze %x : {ANY} -> {PLANE}
  %rows = torch.aten.unbind.int %plane, %0 : {PLANE}, !torch.int -> !torch.list<vtensor>
  %y = torch.aten.__getitem__.t %rows, %last : !torch.list<vtensor>, !torch.int -> {ROW}
  return %y : {ROW}
}}"""
ONNX = f"""// A comment, and lines that end in CR
func.func @f(%x: {PLANE}) -> ({PLANE}, {PLANE}) attributes {{
    torch.onnx_meta.ir_version = 8 : si64, torch.onnx_meta.opset_version = 17 : si64}} {{
  %sizes = torch.vtensor.literal(dense<[-1, 2]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %last = torch.vtensor.literal(dense<-1> : tensor<1xsi64>) : {WHOLE}
  %far = torch.vtensor.literal(dense<-99> : tensor<1xsi64>) : {WHOLE}
  %axis = torch.vtensor.literal(dense<1> : tensor<1xsi64>) : {WHOLE}
  %y = torch.operator "onnx.Reshape"(%x, %sizes) : ({PLANE}, !torch.vtensor<[2],si64>) -> {PLANE}
  %z = torch.operator "onnx.Slice"(%x, %last, %far, %axis, %last)
    : ({PLANE}, {WHOLE}, {WHOLE}, {WHOLE}, {WHOLE}) -> {PLANE}
  return %y, %z : {PLANE}, {PLANE}
}}""".replace("\n", "\r")
#: PyTorch's results for these have other shapes than the file declares.
UNDECLARED = {
    *(("three", (size,)) for size in (1, 2, 3)),
    ("chunks", (1,)),
    ("squeezed", (1, 6)),
}


@pytest.fixture(scope="module")
def project_and_program(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sizes"))
    shutil.copy(Path(__file__).with_name("dialect_sizes.py"), project.root)
    run_in_torch(project.root, "import dialect_sizes; dialect_sizes.main()")
    return project, project.build_text((project.root / "net.mlir").read_text() + WRITTEN, "cpu")


def error(program, entry, x):
    return refusal(program.try_run("--entry", entry, *program.input_options([x])))


def test_each_size_gives_pytorchs_result_or_stops(project_and_program):
    project, program = project_and_program
    for name, x, expected in pickle.loads((project.root / "calls.pickle").read_bytes()):
        print(name, x.shape)  # shown on failure
        if expected is None or (name, x.shape) in UNDECLARED:
            words = {"ratio": "division by zero", "reflected": "reflect padding must be less"}
            assert words.get(name, "the sizes do not fit aten.") in error(program, name, x)
        else:
            assert_each_element(program(x, options=["--entry", name]), expected, 1e-6)


def test_ops_that_only_other_importers_write(project_and_program):
    program, x = project_and_program[1], np.arange(6, dtype="f4")
    for entry, given, expected in [
        ("remainder", x, x + (6 % -4) * (1 % -4)),
        ("if_positive", x, np.ones_like(x)),
        ("if_positive", x * np.nan, np.zeros_like(x)),
        ("broadcast", x[1:2], np.ones(3, "f4")),
        ("broadcast", x[:3], x[:3]),
        ("last_row", x.reshape(2, 1, 3), x[3:]),
        ("last_row", x.reshape(3, 2, 1), x[4:]),
    ]:
        assert_each_element(program(given, options=["--entry", entry]), [expected])
    assert "do not fit aten.broadcast_to" in error(program, "broadcast", x)
    assert "do not fit aten.squeeze" in error(program, "last_row", x.reshape(1, 1, 6))


def test_the_ranges_that_a_file_holds_are_checked(project_and_program):
    program, x = project_and_program[1], np.ones((5, 10), "f4")
    assert_each_element(program(x, options=["--entry", "ranged"]), [x * 2])
    for shape, words in [
        ((4, 8), "dimension 0 of input 0 must be at least 5"),
        ((100, 200), "dimension 0 of input 0 must be at most 99"),
        ((5, 12), "dimension 1 of input 0 must be 2*n, where n is dimension 0 of input 0"),
    ]:
        assert words in error(program, "ranged", np.ones(shape, "f4"))


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_unsigned_types_keep_their_sign(project_and_program, bits):
    x = np.array([2**bits - 1, 5], f"uint{bits}")
    results = project_and_program[1](x, options=["--entry", f"uint{bits}"])
    assert_each_element(results, [x.astype("f8"), x[::-1], np.array([1, 0])])


def test_onnx_reshapes_and_reverses_dynamic_sizes(project):
    x = np.arange(24, dtype="f4").reshape(4, 6)
    assert_each_element(project.build_text(ONNX, "cpu")(x), [x.reshape(-1, 2), x[:, ::-1]])
