"""A model's writes to its inputs reach the caller."""

import ctypes
import importlib.util

import numpy as np
import pytest

from pytorch_support import assert_each_element, run_in_torch
from support import TARGETS, Executable, Project, refusal

NET = """
    import torch

    class Net(torch.nn.Module):
        def forward(self, cache, x, total):
            before = cache.clone()
            total.add_(x.sum())
            cache[1:].mul_(x)
            return before, cache.sum(0)

    def inputs(rows):
        total = torch.tensor([3, 0.5], dtype=torch.bfloat16)
        return torch.arange(rows * 2.0).view(rows, 2), torch.tensor([2.0, -1.0]), total

    def model():
        return Net(), inputs(4), ({0: torch.export.Dim.AUTO}, None, None)
"""
SAVE = """
    import numpy, torch
    from source import Net, inputs, model
    from torch_mlir import fx

    numpy.savez("before", *(x.float() for x in inputs(3)))
    results = Net()(*(given := inputs(3)))
    numpy.savez("after", *(x.float() for x in (*results, *given)))
    program = torch.export.export(Net(), inputs(3))
    torch.export.save(program, "saved.pt2")
    print(fx.export_and_import(program, experimental_support_mutation=True, func_name="forward"))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("written"))
    project.write("source.py", NET)
    project.write("dialect.mlir", run_in_torch(project.root, SAVE))
    project.write_sconstruct(
        f"""
        env.MlirModule("traced", "source.py", target={list(TARGETS)}, emulate="yes")
        env.MlirModule("saved", "saved.pt2")
        env.MlirModule("dialect", "dialect.mlir")
        env.MlirProgram("run", "source.py")
        """
    )
    project.scons()
    return project


def load(project, name, target="cpu"):
    spec = importlib.util.spec_from_file_location(
        name, project.root / f"build/{name}/{target}/{name}.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def arrays(project, name):
    with np.load(project.root / f"{name}.npz") as archive:
        return list(archive.values())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("name", "where"),
    [*(("traced", each) for each in TARGETS), ("saved", "cpu"), ("dialect", "cpu")],
)
def test_a_module_updates_the_callers_arrays(built, name, where, order):
    given = [np.array(x, order=order) for x in arrays(built, "before")]
    results = load(built, name, where).forward(*given)
    assert_each_element([*results, *given], arrays(built, "after"))


def test_an_array_that_cannot_take_the_write_is_refused(built):
    net, (cache, x, total) = load(built, "traced"), arrays(built, "before")
    assert_each_element(net.forward(cache.tolist(), x, [0, 0]), arrays(built, "after")[:2])
    with pytest.raises(ValueError, match="writes to cache, which overlaps x"):
        net.forward(cache, cache[1], total)
    with pytest.raises(ValueError, match="writes to cache, which is expanded"):
        net.forward(np.lib.stride_tricks.as_strided(cache, strides=(0, 4)), x, total)
    total.flags.writeable = False
    with pytest.raises(TypeError, match="writes to total, which is read-only"):
        net.forward(cache, x, total)
    assert_each_element([cache], arrays(built, "before")[:1])


def test_a_module_takes_pytorchs_own_tensors(built):
    script = """
        import sys, torch
        sys.path.insert(0, "build/traced/cpu")
        import traced

        cache, x = torch.ones(2, 3).t(), torch.tensor([2j, 3j]).conj().imag
        try:
            traced.forward(cache, x, [0, 0])
        except TypeError as error:
            print(error)
        traced.forward(cache, x.resolve_neg(), [0, 0])
        print(cache.tolist())
        """
    printed = run_in_torch(built.root, script)
    assert "x is a negated view" in printed
    assert "[[1.0, 1.0], [-2.0, -3.0], [-2.0, -3.0]]" in printed


def test_the_c_library_updates_in_place(built):
    library = ctypes.CDLL(built.root / "build/saved/cpu/libsaved.so")
    model = ctypes.c_void_p()
    assert library.saved_open(ctypes.byref(model), None) == 0
    (cache, x, _), total = arrays(built, "before"), np.zeros(2, "u2")
    results = np.empty_like(cache), np.empty_like(x)

    def call(*given):
        return library.saved_forward(model, *(each.ctypes for each in (*given, total, *results)))

    assert call(cache, cache[1]) == 1  # SAVED_BAD_ARGUMENT
    assert call(cache, x) == 0
    assert_each_element([*results, cache], arrays(built, "after")[:3])
    library.saved_close(model)


def test_an_executable_writes_the_new_values_last(built):
    results = Executable(built.root / "build/run/cpu/run")(*arrays(built, "before"))
    before, sums, cache, _, total = arrays(built, "after")
    assert_each_element(results, [before, sums, cache, total])
    assert "agrees with pytorch.npz" in built.scons("check").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x.data = x + 1", "changes its input 'x' in a way"),
        ("x.data = x.clamp(max=2)", "changes its input 'x' in a way"),  # not the example
        ("x.t_()", "strides or type of input 0"),
    ],
)
def test_a_change_that_the_graph_lacks_is_refused(project, line, words):
    source = f"""
        import torch

        class Net(torch.nn.Module):
            def forward(self, x, y):
                {line}
                return y * 2

        def model():
            return Net(), (torch.ones(2, 2), torch.ones(2))
        """
    project.write("net.py", source)
    assert words in refusal(project.try_scons("model=net.py", "until=export"))


MUTABLE = "!torch.tensor<[2],f32>"
WRITE_THROUGH = f"""func.func @f(%x: {MUTABLE}) {{
      %one = torch.constant.int 1
      %no = torch.constant.bool false
      %half = torch.constant.float 0.5
      ALIAS -> {MUTABLE}
      %y = torch.aten.add_.Scalar %alias, %one, %one
        : {MUTABLE}, !torch.int, !torch.int -> {MUTABLE}
      return
    }}"""


def test_a_write_through_an_op_that_returns_its_operand_reaches_the_caller(project):
    alias = f"""%same = torch.aten.type_as %x, %x : {MUTABLE}, {MUTABLE} -> {MUTABLE}
      %ranked = torch.aten.atleast_1d %same : {MUTABLE} -> {MUTABLE}
      %alias = torch.aten.dropout %ranked, %half, %no : {MUTABLE}, !torch.float, !torch.bool"""
    program = project.build_text(WRITE_THROUGH.replace("ALIAS", alias), "cpu")
    assert_each_element(program(np.float32([1, 2])), [np.float32([2, 3])])


def test_a_write_through_a_view_is_refused_at_its_line(project):
    alias = f"%alias = torch.aten.numpy_T %x : {MUTABLE}"
    project.write("net.mlir", WRITE_THROUGH.replace("ALIAS", alias))
    error = refusal(project.try_scons("model=net.mlir", "until=torch-to-linalg"))
    assert "aten.add_.Scalar\n    net.mlir:6\n  torch-mlir cannot follow this write" in error
