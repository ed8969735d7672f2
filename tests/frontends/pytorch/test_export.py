import contextlib
import json
import pickle
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_close, assert_each_element, run_in_torch
from support import Executable, refusal, save_weights, stages_run, succeeded

SCALED = """
    from pathlib import Path
    import numpy, safetensors.torch, torch
    from layers.scale import Scale

    def model():
        weight = safetensors.torch.load_file("weights.safetensors")["weight"]
        if Path("correction.npy").exists():
            weight = weight + torch.from_numpy(numpy.load("correction.npy"))
        return Scale(weight), torch.randn(4)
"""
LAYER = """
    import torch

    class Scale(torch.nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.weight = torch.nn.Parameter(weight)

        def forward(self, x):
            return x * self.weight
"""
ONES = np.ones(4, "f4")


def test_the_export_follows_what_the_model_reads(project):
    project.write_sconstruct('env.MlirProgram("net", "my net/net.py")')
    project.write("my net/net.py", SCALED)
    layer = project.write("my net/layers/scale.py", LAYER)
    weights = project.root / "my net/weights.safetensors"
    program = Executable(project.root / "build/net/cpu/net")

    def rebuild(expected, *commands):
        done = project.scons(*commands)
        np.testing.assert_array_equal(program(ONES)[0], ONES * expected)
        return done

    save_weights(weights, {"weight": 2 * ONES})
    assert "agrees with pytorch.npz" in rebuild(2, "check").stdout
    project.write("my net/unused.py", "")
    assert stages_run(rebuild(2)) == []

    export, earlier = project.root / "build/net/export", project.root / "earlier"
    shutil.copytree(export, earlier)
    save_weights(weights, {"weight": 3 * ONES})
    assert set(stages_run(rebuild(3))) <= {"export", "record"}
    np.testing.assert_array_equal(program(ONES, options=["--checkpoint", earlier])[0], ONES * 2)
    old = Executable(shutil.copy(program.path, earlier / "net"))

    project.scons("--clean")  # the cache must tell the two sets of weights apart by itself
    save_weights(weights, {"weight": 2 * ONES})
    assert "model.safetensors (cached)" in rebuild(2).stdout

    np.save(project.root / "my net/correction.npy", ONES * 5)
    rebuild(7)

    layer.write_text(layer.read_text().replace("x * self", "x - self"))
    assert "my net/layers/scale.py changed" in rebuild(-6, "package", "wheel").stdout
    with tarfile.open(project.root / "build/net/cpu/net-cpu.tar") as archive:
        assert "net-cpu/checkpoint/model.safetensors" in archive.getnames()

    save_weights(weights, {"weight": 4 * ONES})
    project.scons("wheel")
    (wheel,) = project.root.glob("build/net/cpu/*.whl")
    exported = project.root / "build/net/export/model.safetensors"
    with zipfile.ZipFile(wheel) as packed:
        assert packed.read("net/checkpoint/model.safetensors") == exported.read_bytes()

    for code, folder in ((old, export), (program, earlier)):
        done = code.try_run("--random", "--checkpoint", folder)
        assert "exported with another version of the model" in refusal(done)
    # The first release's exports name no program.
    stored = (earlier / "model.safetensors").read_bytes()
    unnamed = re.sub(rb', \\"program\\": \\"\w+\\"', lambda found: b" " * len(found[0]), stored)
    (earlier / "model.safetensors").write_bytes(unnamed)
    np.testing.assert_array_equal(program(ONES, options=["--checkpoint", earlier])[0], ONES - 2)


def test_the_export_follows_listings_failed_imports_and_the_checkpoints_folders(project):
    project.write_sconstruct(
        """
        checkpoint = env.MlirCheckpoint("net", "trained")
        env.MlirModule("net", env.MlirExport("net", "source.py", checkpoint=checkpoint))
        """
    )
    project.write(
        "source.py",
        """
        import glob, pathlib, warnings, torch
        try:
            import local_settings
        except ImportError:
            warnings.warn("no settings")

        class Net(torch.nn.Module):
            def train(self, mode=True):
                super().train(mode)

            def forward(self, x):
                return torch.dropout(x, 0.5, self.training).max(0)

        def model(checkpoint):
            pathlib.Path(checkpoint, "head/scale").read_text(), glob.glob("runs/*.pt")
            return Net(), torch.ones(2)
        """,
    )
    for name in ("trained/config.json", "trained/head/scale", "runs/1.pt"):
        project.write(name, "{}")
    save_weights(project.root / "trained/model.safetensors", {"weight": 1 * ONES})
    assert "source.py:6: no settings" in project.scons().stderr
    script = "import net, pickle; r = most, at = pickle.loads(pickle.dumps(net.forward([3, 7])))"
    script += "; print(most, at, r.indices)"
    command, folder = [sys.executable, "-c", script], project.root / "build/net/cpu"
    done = succeeded(subprocess.run(command, cwd=folder, capture_output=True, text=True))
    assert done.stdout == "7.0 1 1\n"

    def would_export():
        return "export/model.safetensors" in project.scons("--dry-run").stdout

    project.write("unused.py", "")
    for name in ("runs/2.pt", "local_settings.py", "trained/head/scale"):
        assert not would_export()
        path = project.write(name, "1")
        assert would_export(), name
        path.write_text("{}") if name.startswith("trained") else path.unlink()


def test_keywords_and_nesting_in_the_users_own_interpreter(project):
    run_in_torch(project.root, "import venv; venv.create('own', True, symlinks=True)")
    project.write(
        "own/lib/python3.11/site-packages/only_here.py",
        """
        import dataclasses, torch

        @dataclasses.dataclass
        class Result:
            total: torch.Tensor
            parts: list

        torch.export.register_dataclass(Result)
        """,
    )
    project.write(
        "net.py",
        """
        import torch
        from only_here import Result

        class Net(torch.nn.Module):
            def forward(self, pair, extras, unused=None, *, factor, mask):
                pair[0].add_(1)
                total = (pair[0] - pair[1] + extras["b"] * extras["a"]) * factor
                return Result(total, [total[None] * mask, None])

        def build(size):
            x = torch.ones(size)
            return Net(), ((x, x),), {"mask": x, "factor": 3, "extras": {"b": x, "a": x}}
        """,
    )
    project.write_sconstruct(
        """
        options = {"function": "build", "arguments": {"size": 2}, "python": "own/bin/python"}
        env.MlirModule("net", env.MlirExport("net", "net.py", **options))
        """
    )
    project.scons()
    script = """if True:
        import net, numpy
        first = numpy.float32([9, 8])
        result = net.forward((first, [1, 2]), {"a": [2, 2], "b": [3, 4]}, mask=[0, 1])
        print(first.tolist(), result.total.tolist(), result.parts[0].tolist(), result.parts[1])"""
    command, folder = [sys.executable, "-c", script], project.root / "build/net/cpu"
    done = succeeded(subprocess.run(command, cwd=folder, capture_output=True, text=True))
    assert done.stdout == "[10.0, 9.0] [45.0, 45.0] [[0.0, 45.0]] None\n"


def test_a_saved_program_builds_and_matches(project):
    run_in_torch(
        project.root,
        """
        import numpy, torch
        torch.manual_seed(0)
        layers = torch.nn.Conv1d(2, 4, 3), torch.nn.BatchNorm1d(4), torch.nn.GELU()
        net = torch.nn.Sequential(*layers).eval().requires_grad_(False)
        shapes = [{0: torch.export.Dim("batch")}]
        program = torch.export.export(net, (torch.randn(2, 2, 9),), dynamic_shapes=shapes)
        torch.export.save(program, "net.pt2")
        x = torch.randn(5, 2, 9)
        numpy.save("x", x), numpy.save("y", net(x))
        """,
    )
    program = project.build_file("net.pt2", "cpu")
    assert_close(program(np.load(project.root / "x.npy"))[0], np.load(project.root / "y.npy"))


def test_a_saved_program_accepts_the_sizes_that_its_module_does(project):
    shutil.copy(Path(__file__).with_name("guarded.py"), project.root)
    run_in_torch(project.root, "import guarded; guarded.main()")
    program, errors = project.build_file("net.pt2", "cpu"), ""
    for given, expected in pickle.loads((project.root / "calls.pickle").read_bytes()):
        print([x.shape for x in given])  # shown on failure
        if expected is None or len(given[2]) < 2:  # one row gives a result of another rank
            errors += refusal(program.try_run(*program.input_options(given)))
        else:
            assert_each_element(program(*given), expected)
    assert "the model was traced only for pair_x.shape[0] % 3 != 2" in errors
    assert "dimension 0 of squeezed must be at least 2" in errors


def test_a_file_that_only_mentions_the_torch_dialect_needs_no_pytorch(project):
    text = """
        // It took a !torch.vtensor<[2],f32>.
        module attributes {torch.debug_module_name = "a tm_tensor.scan"} {
          func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }
        }"""
    record = project.build_text(text, "cpu").path.with_suffix(".build.json")
    assert "torch" not in json.loads(record.read_bytes())["toolchains"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x.exp().diag().cholesky()", ["lower the operator aten.cholesky", "net.py:6: in forward"]),
        ("x[x > 0]", ["depends on a tensor's values", "net.py:6: in forward"]),
        ("x if x.sum() > 0 else -x", ["could not trace", "net.py:6: in forward", "torch.where"]),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_line(project, line, words):
    project.write(
        "net.py",
        f"""
        import torch

        class Net(torch.nn.Module):
            def forward(self, x):
                return {line}

        def model():
            return Net(), torch.randn(4)
        """,
    )
    message = refusal(project.try_scons("model=net.py", "until=export"))
    assert [word for word in words if word not in message] == [], message
    assert "dynamic size" not in message  # it has none


def test_an_interpreter_that_cannot_export_is_refused(project):
    project.write("net.py", "")
    missing = project.try_scons("model=net.py", "python=nowhere/python")
    assert "is not a program" in refusal(missing)
    bare = project.root / "bare"
    succeeded(subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], text=True))
    done = project.try_scons("model=net.py", "python=bare/bin/python", "until=export")
    assert "has no PyTorch" in refusal(done)


def test_the_export_follows_compiled_readers_and_variables(project):
    project.write_sconstruct('env.MlirProgram("net", "net.py")')
    project.write(
        "net.py",
        """
        import os, sqlite3, subprocess, torch

        class Net(torch.nn.Module):
            def forward(self, x):
                return x * float(os.environ.get("FACTOR", 1)) + self.terms

        def model():
            net = Net()
            (net.terms,) = sqlite3.connect("terms.db").execute("select * from t").fetchone()
            net.terms += int(subprocess.check_output(["/bin/cat", "term"]))
            return net, torch.ones(4)
        """,
    )

    def store(number):
        with contextlib.closing(sqlite3.connect(project.root / "terms.db")) as database:
            database.executescript(f"drop table if exists t; create table t as select {number}")

    def would_export(factor="3"):
        return "export/model" in project.scons("-n", environment={"FACTOR": factor}).stdout

    store(10)
    term = project.write("term", "100")
    project.scons(environment={"FACTOR": "3"})
    np.testing.assert_array_equal(Executable(project.root / "build/net/cpu/net")(ONES)[0], 113)
    assert not would_export()
    assert would_export("4")
    term.write_text("200")
    assert would_export()
    term.write_text("100")
    assert not would_export()
    store(20)
    assert would_export()


def test_a_small_size_is_refused_only_where_the_model_branches_on_it(project):
    source = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, x):
                if not x.shape[1]:
                    return x.new_ones(1, 1)
                return x - x.mean(0) if x.shape[0] > 1 else x

        def model():
            return Net(), {"x": torch.randn(3, 4)}, {"x": torch.export.dims("rows", "columns")}
        """
    program = project.build_file(project.write("net.py", source), "cpu")
    np.testing.assert_array_equal(program(np.float32([[1], [3]]))[0], [[-1], [1]])
    done = program.try_run(*program.input_options([np.float32([[1, 3]])]))
    assert "dimension 0 of x must be at least 2" in refusal(done)
    done = program.try_run(*program.input_options([np.ones((2, 0), "f4")]))
    assert "dimension 1 of x must be at least 1" in refusal(done)


def test_a_branch_on_a_small_size_is_found_however_little_it_shows(project):
    source = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, written, masked, zeros, slight, left, right):
                if written.shape[0] > 1:
                    written.add_(1)
                return (
                    (masked + 1 if masked.shape[0] > 1 else masked) + torch.tensor([[0], [-1e9]]),
                    zeros * 2 if zeros.shape[0] > 1 else zeros,
                    slight.clamp(max=100) if slight.shape[0] > 1 else slight,
                    left.sum() + right.sum() + (9 if left.shape[0] + right.shape[0] > 2 else 0),
                )

        def model():
            given = [torch.zeros(3) if n == 2 else torch.rand(3) for n in range(6)]
            return Net(), tuple(given), ({0: torch.export.Dim.AUTO},) * 6
        """
    program = project.build_file(project.write("net.py", source), "cpu")

    def inputs(*short):
        return [np.ones(1 if n in short else 2, "f4") for n in range(6)]

    def error(*short):
        return refusal(program.try_run(*program.input_options(inputs(*short))))

    for number, name in enumerate(["written", "masked", "zeros", "slight"]):
        assert f"dimension 0 of {name} must be at least 2" in error(number)
    assert "traced only for left.shape[0] != 1 or right.shape[0] != 1" in error(4, 5)
    assert program(*inputs(4))[3] == 12
