"""Files from each release of MLIR, and files that nothing reads."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from support import CASES, refusal, tool

SHIFTED = """
func.func @f(%x: tensor<3xi32>) -> tensor<3xi32> {
  %r = tosa.mul %x, %x {shift = 2 : i8} : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %r : tensor<3xi32>
}
"""
SNAPSHOT = """
func.func @f(%x: tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32> {
  %p = tosa.avg_pool2d %x {kernel = array<i64: 2, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<1x2x2x1xf32>) -> tensor<1x1x2x1xf32>
  %q = tosa.mul %p, %p {shift = 0 : i32} : (tensor<1x1x2x1xf32>, tensor<1x1x2x1xf32>) -> tensor<1x1x2x1xf32>
  %s = tosa.reduce_sum %q {axis = 2 : i64} : (tensor<1x1x2x1xf32>) -> tensor<1x1x1x1xf32>
  %r = arith.maxf %s, %s : tensor<1x1x1x1xf32>
  return %r : tensor<1x1x1x1xf32>
}
"""  # noqa: E501
OLD_LINALG = """
func.func @f(%x: tensor<?xf32>) -> tensor<?x2xf32> {
  %pairs = tensor.expand_shape %x [[0, 1]]
      : tensor<?xf32> into tensor<?x2xf32>
  %r = arith.maximumf %pairs, %pairs : tensor<?x2xf32>
  return %r : tensor<?x2xf32>
}
"""


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("old_tosa_row_max", "old (MLIR 17.0.6)\n"),
        ("tosa_from_18", "mlir19 (MLIR 19.1.7), after a migration"),
        ("tosa_from_19", "mlir19 (MLIR 19.1.7)\n"),
        ("tosa_from_20", "mlir20 (MLIR 20.1.8)\n"),
        ("named_softmax", "new (MLIR 21.1.8)\n"),
    ],
)
def test_the_build_says_which_toolchain_reads_a_file(project, name, reader):
    assert reader in project.scons(f"model={CASES / name}.mlir", "until=import").stderr


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        (SHIFTED, np.int32([2, 4, 6]), [1, 4, 9]),
        (SNAPSHOT, np.float32([1, 2, 3, 4]).reshape(1, 2, 2, 1), [[[[13]]]]),
        (OLD_LINALG, np.float32([1, 2, 3, 4]), [[1, 2], [3, 4]]),
    ],
    ids=["shift as an attribute", "between 17 and 18", "linalg of 18"],
)
def test_older_syntax_keeps_its_meaning(project, text, given, expected):
    assert project.build_text(text, "cpu")(given)[0].tolist() == expected


def test_the_syntax_of_22_keeps_its_meaning(project):
    x = np.float32([np.nan, -2, 0.5, 4])
    results = project.build_file(Path(__file__).with_name("from_22.mlir"), "cpu")(
        x, np.array(False)
    )
    angles = x.clip(-1, 2)
    expected = (
        np.sin(angles) - np.cos(angles),
        np.cos(x.clip(-2, 2)),
        [0, 0, 0.5, 3.5],
        [0, 0, 0.5, 4],
    )
    np.testing.assert_allclose(results, expected, 1e-5)


def test_a_named_era_is_the_only_one_tried(project):
    model = f"model={CASES / 'tosa_from_19.mlir'}"
    assert "Tried: MLIR 17.0.6." in refusal(project.try_scons(model, "era=old", "until=import"))


def test_a_file_that_nothing_reads_gets_the_nearest_diagnostic(project):
    project.write("net.mlir", SHIFTED.replace("return %r", "return %s"))
    message = refusal(project.try_scons("model=net.mlir", "until=import"))
    assert "net.mlir:4:10: error: use of undeclared SSA value" in message
    assert "Tried: MLIR 19.1.7" in message


@pytest.mark.parametrize(
    ("toolchain", "name"), [("new", "resource_weights"), ("old", "old_tosa_row_max")]
)
def test_bytecode_is_accepted(project, toolchain, name):
    bytecode = project.root / "net.mlirbc"
    tool(toolchain, "mlir-opt", CASES / f"{name}.mlir", "--emit-bytecode", "-o", bytecode)
    with np.load(CASES / f"{name}.npz") as case:
        np.testing.assert_allclose(
            project.build_file(bytecode, "cpu")(case["in0"])[0], case["out0"]
        )


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_bom_and_other_line_ends_give_the_same_model(project, line_end):
    text = (CASES / "resource_weights.mlir").read_text()
    project.write("clean.mlir", text)
    (project.root / "My Net.MLIR").write_text(text, encoding="utf-8-sig", newline=line_end)
    imported = []
    for name in ("clean.mlir", "My Net.MLIR"):
        project.scons(f"model={name}", "until=import")
        imported += [path.read_bytes() for path in (project.root / "build" / name).glob("*.mlir")]
    assert len(imported) == 2
    assert imported[0] == imported[1]


RESOURCES = (CASES / "resource_weights.mlir").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"// nothing\n", "holds no operation"),
        (bytes(range(256)), "is a binary file"),
        (gzip.compress(RESOURCES, mtime=0), "gunzip"),
        (RESOURCES.decode().encode("utf-16"), "UTF-16"),
        (b"\x1b[1m" + RESOURCES, "colour codes"),
        (SHIFTED.encode()[:100], "is truncated"),
        (RESOURCES[:-20], "is truncated"),
        (
            RESOURCES.partition(b"{-#")[0],
            "net.mlir:4: the data of this constant is not in the file",
        ),
        (RESOURCES.replace(b"<weights>", b"<__elided__>"), "elided"),
        (RESOURCES.replace(b'00004040"', b'"'), "it has 3 elements, not 4"),
        (b"module {" * 100_000 + b"}" * 100_000, "more than 128 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_before_any_toolchain_is_installed(project, tmp_path, content, cause):
    (project.root / "net.mlir").write_bytes(content)
    home = tmp_path / "home"
    done = project.try_scons(
        "model=net.mlir", "until=import", environment={"SCONS_MLIR_HOME": str(home)}
    )
    assert cause in refusal(done)
    assert not (home / "toolchains").exists()
