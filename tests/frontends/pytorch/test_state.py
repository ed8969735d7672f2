"""A buffer that a model writes lasts between calls."""

import importlib.util
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_close, assert_each_element, run_in_torch
from scons_mlir.frontends.pytorch import EXPORTER
from support import TOOLCHAINS, Executable, Project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("state"))
    shutil.copy(Path(__file__).with_name("stateful.py"), project.root)
    run_in_torch(project.root, "import stateful; stateful.save_expectations()")
    project.write_sconstruct(
        f"""
        python = "{TOOLCHAINS["torch"].tool("python")}"
        entries = env.MlirExport("entries", "stateful.py", function="entries", python=python)
        env.MlirModule("entries", entries)
        env.MlirProgram("entries", entries)
        saved = env.MlirExport("saved", "saved.pt2")
        env.MlirModule("saved", saved, target="sm_80", emulate="yes")
        env.MlirModule("plain", saved, pipeline="reference")
        """
    )
    project.scons()
    return project


def load(project, name):
    (path,) = project.root.glob(f"build/{name}/*/{name}.py")
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def recorded(project, name):
    return pickle.loads((project.root / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["entries", "saved", "plain"])
def test_buffers_go_on_from_their_starting_values_until_a_reset(built, name):
    module = load(built, name)
    with module.Model() as own:
        for model in (module, own, module, own):
            for inputs, results in recorded(built, "forms"):
                assert_each_element(model.forward(*inputs), results, atol=1e-6)
            getattr(model, "reset_" if name == "entries" else "reset")()  # it has such an entry


def test_timing_starts_again_when_a_cache_is_full(built):
    executable = Executable(built.root / "build/entries/cpu/entries")
    inputs, results = recorded(built, "forms")[0]
    got = executable(*inputs, options=["--entry=forward", "--benchmark=1500"])
    assert_each_element(got, results, atol=1e-6)


def test_a_llama_with_a_static_cache_decodes_step_by_step(built):
    module, expected = load(built, "entries"), np.load(built.root / "llama.npz")
    ids = expected["ids"]
    steps = [
        module.llama(input_ids=ids[:, positions], cache_position=positions)
        for positions in np.split(np.arange(8), [4, 5, 6, 7])
    ]
    assert_close(np.concatenate(steps, 1), expected["logits"])
    with pytest.raises(module.Error, match="index out of range"):
        module.llama(input_ids=[[1]], cache_position=[19])


def test_a_cache_is_never_copied(built):
    (split,) = built.root.glob("build/entries/cpu/*-split.mlir")
    kernels = set(re.findall(r"call @([a-z_]+)_\w*(?:19|114)x[48]_", split.read_text()))
    assert "scatter_update" in kernels
    assert not kernels & {"copy", "map", "gather", "fill"}


def test_entries_share_weights_and_state(built):
    module, calls = load(built, "entries"), recorded(built, "entries")
    names = ["recall", "store", "store", "recall", "reset", "layers", "layers", *["delay"] * 3]
    for _ in range(2):
        for name, (inputs, results) in zip(names, calls, strict=True):
            got = getattr(module, name)(*inputs)
            assert_each_element([] if got is None else [got], results, atol=1e-6)
        module.reset_()
    program = (built.root / "build/entries/00-export.mlir").read_text()
    weights = set(re.findall(r'weight = "(.*?)"', program))
    assert {name for name in weights if "layer.weight" in name} == {"layer.weight"}


def test_check_compares_each_entry_with_pytorch(built):
    said = built.scons("check").stdout
    agreeing = re.findall(r"'(\w+)' agrees with pytorch", said)
    assert agreeing == ["recall", "reset", "layers", "delay", "forward", "llama"]


def test_kept_integers_of_the_first_call_are_refused(tmp_path):
    script = f"""
        import sys, torch
        sys.path.append({str(EXPORTER.parent)!r})
        from exporter import loading, refusal, tracing

        class Net(torch.nn.Module):
            first = None

            def forward(self, x):
                self.first = x.clone() if self.first is None else self.first
                return x - self.first

        try:
            tracing.trace_example(loading.Example(Net(), (torch.arange(3),)))
        except refusal.Refusal as error:
            print(error)
    """
    assert "first call's inputs" in run_in_torch(tmp_path, script)


def test_what_cannot_be_state_is_refused(tmp_path):
    expected = {
        "self.steps += 1; self.kept[self.steps] = 1": "changes 'steps' in each call",
        "self.steps += 1; x = x * self.steps": "changes 'steps' in each call",
        "self.plain += 1": "changes 'plain' in each call",
        "x, self.plain = x + self.plain, x * 0": "changes 'plain' in each call",
        "self.part = x[:1]": "shares memory with 'whole'",
        "self.whole += x; self.kept = self.whole": "shares memory with 'whole'",
        "self.weight += 1": "changes the parameter 'weight'",
        "self.kept = torch.cat([self.kept, x])[1:]; self.kept = self.kept.repeat(2)": "its shape",
        "self.late = x if self.late is None else self.late + x": "its shape",
        "self.late = x * 1 if self.late is None else self.late; x = x - self.late": "first call",
        "self.kept.data += 1": "does not trace",
        "self.part += 1": "share memory",
    }
    script = f"""
        import sys, pathlib, torch
        sys.path.append({str(EXPORTER.parent)!r})
        from exporter import archive, loading, refusal, tracing

        for line in {list(expected)}:
            net = torch.nn.Linear(4, 4)
            net.steps, net.plain = 0, torch.zeros(4)
            net.register_buffer("kept", torch.zeros(4))
            net.register_buffer("whole", torch.zeros(4))
            net.register_buffer("part", net.whole[:1])
            net.register_buffer("late", None)
            exec(f"def forward(self, x): {{line}}; return x + self.plain + self.kept.sum()")
            net.forward = forward.__get__(net)
            try:
                with torch.no_grad():
                    traced = tracing.trace_example(loading.Example(net, (torch.ones(4),)))
                    archive.write_archive(traced, pathlib.Path("model.safetensors"))
                print("accepted")
            except refusal.Refusal as error:
                print(repr(error))
    """
    for said, wanted in zip(
        run_in_torch(tmp_path, script).splitlines(), expected.values(), strict=True
    ):
        assert wanted in said
