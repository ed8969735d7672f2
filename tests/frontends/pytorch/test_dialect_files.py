import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_each_element, run_in_torch
from support import Project, refusal

BYTES, FLOATS = "!torch.vtensor<[?],ui8>", "!torch.vtensor<[2],f32>"
#: Halves the bytes once for each unit by which the greatest of them is above 127.
CONTROL_FLOW = f"""
func.func private @halve(%x: {BYTES}) -> {BYTES} {{
  %two = torch.constant.int 2
  %y = torch.aten.floor_divide.Scalar %x, %two : {BYTES}, !torch.int -> {BYTES}
  return %y : {BYTES}
}}
func.func @control_flow(%x: {BYTES}) -> {BYTES} {{
  %limit = torch.constant.int 127
  %true = torch.constant.bool true
  %most = torch.aten.max %x : {BYTES} -> !torch.vtensor<[],ui8>
  %n = torch.aten.item %most : !torch.vtensor<[],ui8> -> !torch.int
  %is_high = torch.aten.gt.int %n, %limit : !torch.int, !torch.int -> !torch.bool
  %y = torch.prim.If %is_high -> ({BYTES}) {{
    %count = torch.aten.sub.int %n, %limit : !torch.int, !torch.int -> !torch.int
    %z = torch.prim.Loop %count, %true, init(%x) {{
    ^bb0(%i: !torch.int, %old: {BYTES}):
      %new = func.call @halve(%old) : ({BYTES}) -> {BYTES}
      torch.prim.Loop.condition %true, iter(%new : {BYTES})
    }} : (!torch.int, !torch.bool, {BYTES}) -> {BYTES}
    torch.prim.If.yield %z : {BYTES}
  }} else {{
    torch.prim.If.yield %x : {BYTES}
  }}
  return %y : {BYTES}
}}"""


@pytest.fixture(scope="module")
def project_and_program(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dialect"))
    for name in ("edge_cases.py", "dialect_models.py"):
        shutil.copy(Path(__file__).with_name(name), project.root)
    run_in_torch(project.root, "import dialect_models; dialect_models.main()")
    text = (project.root / "net.mlir").read_text()
    for word in ("dense_resource", "tm_tensor.attention", "hacked_twin", "torch.operator"):
        assert word in text
    text = "\ufeff" + text.replace("module {", "module {" + CONTROL_FLOW, 1)
    return project, project.build_text(text, "cpu")


def arrays(project, name):
    with np.load(project.root / f"{name}.npz") as archive:
        return list(archive.values())


@pytest.mark.parametrize(
    "name", ["edge_cases", "dynamic", "dynamic.short", "dynamic.long", "decomposed", "leftovers"]
)
def test_the_fx_importers_functions_give_pytorchs_results(project_and_program, name):
    project, program = project_and_program
    results = program(*arrays(project, f"{name}.in"), options=["--entry", name.split(".")[0]])
    atol = 0 if name == "edge_cases" else 1e-5
    assert_each_element(results, arrays(project, f"{name}.out"), atol)


def test_indices_and_sizes_are_checked(project_and_program):
    project, program = project_and_program
    x, ids, pixels = arrays(project, "dynamic.in")
    for wrong, message in [
        (ids - 7, "index out of range in embedding for a dimension of size 7"),
        (ids[:, 1:].copy(), "the sizes do not fit aten.add.Tensor"),
    ]:
        options = program.input_options([x, wrong, pixels])
        assert message in refusal(program.try_run("--entry", "dynamic", *options))


@pytest.mark.parametrize(("given", "expected"), [([129, 8], [32, 2]), ([127, 8], [127, 8])])
def test_operators_in_branches_loops_and_called_functions(project_and_program, given, expected):
    results = project_and_program[1](np.array(given, "u1"), options=["--entry", "control_flow"])
    assert_each_element(results, [np.array(expected, "u1")])


def test_onnx_keeps_its_own_meanings(project):
    cube, whole = "!torch.vtensor<[1,2,2],f32>", "!torch.vtensor<[2],si64>"
    pooled = "!torch.vtensor<[1,2,1],f32>"
    text = f"""
        func.func @f(%x: {cube}, %slope: {FLOATS}, %n: {whole}, %by: {whole})
            -> ({cube}, {pooled}, {whole}, {cube}) attributes {{
            torch.onnx_meta.ir_version = 9 : si64, torch.onnx_meta.opset_version = 19 : si64}} {{
          %0 = torch.operator "onnx.PRelu"(%x, %slope) : ({cube}, {FLOATS}) -> {cube}
          %1 = torch.operator "onnx.AveragePool"(%x) {{torch.onnx.kernel_shape = [2 : si64]}}
            : ({cube}) -> {pooled}
          %2 = torch.operator "onnx.Div"(%n, %by) : ({whole}, {whole}) -> {whole}
          %3 = torch.operator "onnx.Max"(%x, %slope) : ({cube}, {FLOATS}) -> {cube}
          return %0, %1, %2, %3 : {cube}, {pooled}, {whole}, {cube}
        }}"""
    x, slope = np.array([[[-1, -2], [np.nan, 4]]], "f4"), np.array([2, 3], "f4")
    results = project.build_text(text, "cpu")(x, slope, np.array([2**60 + 3, -7]), np.array([3, 2]))
    quotients = np.array([(2**60 + 3) // 3, -3])
    expected = np.where(x < 0, x * slope, x), x.mean(2)[..., None], quotients, np.maximum(x, slope)
    assert_each_element(results, expected)


def test_a_torchscript_module(project):
    net = '!torch.nn.Module<"Net">'
    text = f"""
        func.func private @Net.forward(%self: {net},
            %x: !torch.tensor {{torch.type_bound = {FLOATS}}}) -> !torch.tensor {{
          %bias = torch.prim.GetAttr %self["bias"] : {net} -> !torch.tensor
          %one = torch.constant.int 1
          %half = torch.tensor.literal(dense<0.5> : tensor<f32>) : !torch.tensor<[],f32>
          %sum = torch.aten.add.Tensor %x, %bias, %one
            : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
          %zero = torch.constant.int 0
          %first = torch.aten.select.int %x, %zero, %zero
            : !torch.tensor, !torch.int, !torch.int -> !torch.tensor
          %filled = torch.aten.fill_.Tensor %first, %half
            : !torch.tensor, !torch.tensor<[],f32> -> !torch.tensor
          %y = torch.aten.relu6_ %sum : !torch.tensor -> !torch.tensor
          return %y : !torch.tensor
        }}
        torch.class_type @Net {{
          torch.attr private "bias" : !torch.tensor
          torch.method "forward", @Net.forward
        }}
        %bias = torch.tensor.literal(dense<[200, 3]> : tensor<2xui8>) : !torch.tensor<[2],ui8>
        %net = torch.nn_module {{
          torch.slot "bias", %bias : !torch.tensor<[2],ui8>
        }} : {net}"""
    results = project.build_text(text, "cpu")(np.array([-198, np.nan], "f4"))
    assert_each_element(results, np.array([[2, np.nan], [0.5, np.nan]], "f4"))


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ('"torch.aten.relo"(%x)', "net.mlir:2: "),
        (
            'torch.operator "torch.aten.poisson"(%x)',
            "aten.poisson\n    net.mlir:2\n  random numbers",
        ),
        (
            'torch.operator "onnx.SpaceToDepth"(%x) {torch.onnx.mode = "CRD"}',
            "onnx.SpaceToDepth\n    net.mlir:2\n  torch-mlir does not support its attribute mode",
        ),
    ],
)
def test_what_cannot_be_lowered_is_placed(project, op, words):
    project.write(
        "net.mlir",
        f"""func.func @f(%x: {FLOATS}) -> {FLOATS} {{
          %y = {op} : ({FLOATS}) -> {FLOATS}
          return %y : {FLOATS}
        }}""",
    )
    assert words in refusal(project.try_scons("model=net.mlir", "until=torch-to-linalg"))
