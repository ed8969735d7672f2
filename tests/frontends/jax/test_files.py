import codecs
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_each_element
from scons_mlir.frontends.jax.recognition import imports_jax
from scons_mlir.frontends.stablehlo.recognition import is_stablehlo
from support import CASES, ROOT, TOOLCHAINS, refusal, succeeded

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder, chain = tmp_path_factory.mktemp("forms"), TOOLCHAINS["jax"]
    command, environment = [chain.tool("python"), HERE / "forms.py"], chain.environment()
    succeeded(
        subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
    )
    return folder


def refused(project, name):
    return refusal(project.try_scons(f"model={name}", "until=import"))


def test_text_a_portable_artifact_and_a_serialized_export_give_one_program(project, forms):
    windows = codecs.BOM_UTF8 + (forms / "exported.mlir").read_bytes().replace(b"\n", b"\r\n")
    (project.root / "my net.MLIR").write_bytes(windows)
    shutil.copy(forms / "example.npz", project.root / "my net.npz")
    assert "'main' agrees with my net.npz" in project.scons("model=my net.MLIR", "check").stdout
    for name in ("portable.mlirbc", "serialized.jax"):
        project.scons(f"model={forms / name}", "until=stablehlo-to-linalg")
    names = "my net.MLIR", "portable.mlirbc", "serialized.jax"
    stages = (project.root / "build" / name / "00-stablehlo-to-linalg.mlir" for name in names)
    lowered = [file.read_text() for file in stages]
    assert lowered == [lowered[0]] * 3
    assert 'scons_mlir.kind = "sort"' in lowered[0]


def test_what_jax_does_not_write_has_the_meaning_of_the_specification(project):
    x = np.array([3, 2**30, 2**30, -1, 7, 2**30], "i4")
    program = project.build_file(HERE / "by_hand.mlir", "cpu")
    results = program(x, np.array([[[1, 2, 3, 4]]], "f4"), np.int32(-5))
    flipped = np.array([[[12, 23, 34]]], "f4")
    assert_each_element(results, [np.sort(x)[::-1], flipped, -x, np.array(x.sum(dtype="i8"))])


@pytest.mark.parametrize("name", ["lowered.mlir", "portable.mlirbc", "serialized.jax"])
def test_a_truncated_file_is_refused(project, forms, name):
    data = (forms / name).read_bytes()
    (project.root / name).write_bytes(data[: len(data) * 2 // 3])
    assert f"{name} is truncated" in refused(project, name)


@pytest.mark.parametrize(
    ("name", "word", "message"),
    [
        ("lowered.mlir", "stablehlo.divvy", "custom op 'stablehlo.divvy' is unknown"),
        ("cholesky.mlir", "@lapack", "'stablehlo.custom_call' of @lapack_spotrf_ffi is not supp"),
    ],
)
def test_an_unknown_operator_is_refused_by_its_name_and_line(project, forms, name, word, message):
    text = (
        (forms / name).read_text().replace("stablehlo.divide", "stablehlo.divvy", "@l" not in word)
    )
    project.write(name, text)
    line = text[: text.index(word)].count("\n") + 1
    assert f"{name}:{line}: {message}" in refused(project, name)


def test_no_other_model_is_taken_for_one_of_jax(project):
    assert not any(map(imports_jax, ROOT.glob("models/*/*.py")))
    assert not any(map(is_stablehlo, CASES.rglob("*.mlir")))
    assert not imports_jax(project.write("both.py", '"""import jax"""\nimport torch, jax'))
    commented = '// from stablehlo.add\nfunc.func @f() { return loc("stablehlo.add") }'
    assert not is_stablehlo(project.write("commented.mlir", commented))


def test_plain_mlir_builds_without_jax(project, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "toolchains").mkdir()
    installed = TOOLCHAINS["new"].install()
    (home / "toolchains" / installed.name).symlink_to(installed)
    project.write(
        "net.mlir", "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    )
    environment = {"SCONS_MLIR_HOME": str(home), "SCONS_MLIR_OFFLINE": "1"}
    project.scons("model=net.mlir", "until=upgrade", environment=environment)
    assert not list(home.glob("toolchains/jax*"))
