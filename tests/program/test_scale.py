"""Large models: many layers, and weights beyond 32-bit offsets."""

import gzip
import re
import runpy

import numpy as np
import pytest

from support import ROOT

LLAMA_7B = ROOT.parent / "shared/data/llama2-7b.mlir.gz"

FAR = """
!all = tensor<4295032832xi8>
!rows = tensor<65537x65536xi8>
func.func @f(%all: !all, %at: tensor<2xindex>) -> (tensor<4xi8>, tensor<2xi8>, tensor<i8>, i8) {
  %part = tensor.extract_slice %all[4294967297] [4] [1] : !all to tensor<4xi8>
  %twice = arith.addi %part, %part : tensor<4xi8>
  %found = tensor.generate {
  ^bb0(%i: index):
    %position = tensor.extract %at[%i] : tensor<2xindex>
    %value = tensor.extract %all[%position] : !all
    tensor.yield %value : i8
  } : tensor<2xi8>
  %rows = tensor.expand_shape %all [[0, 1]] output_shape [65537, 65536] : !all into !rows
  %column = tensor.extract_slice %rows[0, 2] [65537, 1] [1, 1] : !rows to tensor<65537xi8>
  %zero = arith.constant dense<0> : tensor<i8>
  %sum = linalg.reduce { arith.addi } ins(%column : tensor<65537xi8>) outs(%zero : tensor<i8>)
      dimensions = [0]
  %last = arith.constant 4294967300 : index
  %one = tensor.extract %all[%last] : !all
  return %twice, %found, %sum, %one : tensor<4xi8>, tensor<2xi8>, tensor<i8>, i8
}
"""


def planned(project, model):
    """The calls of the program, and the bytes of its arena."""
    plan = next(project.root.glob(f"build/{model}/**/*-plan.mlir")).read_text()
    return re.findall(r"call @(\w+)", plan), int(re.findall(r"%arg0: memref<(\d+)xi8>", plan)[0])


def test_ten_times_the_layers_need_no_more_kernels_or_memory(project, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    transformer = runpy.run_path(str(ROOT / "benchmarks/scaling.py"))["transformer"]
    for name, layers in (("few.mlir", 2), ("many.mlir", 20)):
        project.scons(f"model={project.write(name, transformer(layers))}", "until=plan")
    (few, small), (many, large) = planned(project, "few.mlir"), planned(project, "many.mlir")
    assert len(many) == 10 * len(few)
    assert set(many) == set(few)
    assert large < 1.5 * small


@pytest.mark.skipif(not LLAMA_7B.exists(), reason=f"needs {LLAMA_7B.name}")
def test_a_model_of_seven_billion_weights_builds(project):
    model = project.write("llama.mlir", gzip.decompress(LLAMA_7B.read_bytes()).decode())
    project.scons(f"model={model}", "target=sm_80")
    calls, arena = planned(project, "llama.mlir")
    assert (project.root / "build/llama.mlir/sm_80/llama").exists()
    assert len(set(calls)) <= 25
    assert arena < 20_000_000


def test_reads_past_element_two_to_the_32(project, target):
    weights, positions = project.root / "weights.bin", project.root / "positions.npy"
    with weights.open("wb") as sparse:
        sparse.write(bytes([50, 51, 52, 53, 54]))  # what an offset of 32 bits would find
        sparse.seek(2**32)
        sparse.write(bytes([1, 2, 3, 4, 5]))
        sparse.truncate(2**32 + 2**16)
    np.save(positions, [2**32 + 3, 3])
    folder = project.root / "results"
    net = project.build_text(FAR, target)
    net.run("--input", weights, "--input", positions, "--output", folder)
    results = [np.load(folder / f"{n}.npy").tolist() for n in range(4)]
    assert results == [[4, 6, 8, 10], [4, 53], 52 + 3, 5]


def crowded(steps):
    """Many readers of an argument, of a computed tensor and of a view, and many writes in turn."""
    row = "tensor<?xi32>"
    lines = [
        f"func.func @f(%v0: {row}, %w: {row}) -> ({row}, {row}, {row}) {{",
        f"%square = arith.muli %w, %w : {row}",
        "%c0 = arith.constant 0 : index",
        f"%size = tensor.dim %w, %c0 : {row}",
        f"%view = tensor.extract_slice %square[0] [%size] [1] : {row} to {row}",
    ]
    for n in range(steps):
        lines += [
            f"%a{n} = arith.addi %v{n}, %w : {row}",
            f"%b{n} = arith.xori %a{n}, %square : {row}",
            f"%v{n + 1} = arith.subi %b{n}, %view : {row}",
        ]
    lines.append(f"%u0 = arith.addi %v0, %v0 : {row}")
    lines += (f"%u{n + 1} = arith.addi %u{n}, %w : {row}" for n in range(4 * steps))
    parts, types = ", ".join(f"%v{n + 1}" for n in range(steps)), ", ".join([row] * steps)
    lines += [
        f"%all = tensor.concat dim(0) {parts} : ({types}) -> {row}",
        "%one = arith.constant 1 : i32",
        f"%changed = tensor.insert %one into %square[%c0] : {row}",
        f"return %changed, %all, %u{4 * steps} : {row}, {row}, {row}",
    ]
    return "\n".join([*lines, "}"])


def test_crowded_buffers_and_long_chains_keep_their_values(project, target):
    steps, (x, w) = 70, np.arange(10, dtype=np.int32).reshape(2, 5)
    changed, parts, total = project.build_text(crowded(steps), target)(x, w)
    expected = [x]
    for _ in range(steps):
        expected.append(((expected[-1] + w) ^ (w * w)) - w * w)
    assert changed.tolist() == [1, *(w * w)[1:]]
    assert parts.tolist() == np.concatenate(expected[1:]).tolist()
    assert total.tolist() == (2 * x + 4 * steps * w).tolist()


def written_in_turn(steps):
    """Rows go into a state and into a copy of an argument, and loops hand a tensor on."""
    row, rows = "tensor<4xi32>", f"tensor<{steps}x4xi32>"
    state = f'{rows} {{scons_mlir.state = "rows"}}'
    lines = [
        f"func.func @f(%v0: {row}, %a0: {rows}, %turns: index, %s0: {state})",
        f"    -> ({row}, {rows}, {rows}, {row}, {state}) {{",
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
    ]
    for n in range(steps):
        here, last = (f"[{at}, 0] [1, 4] [1, 1]" for at in (n, max(n - 1, 0)))
        start = f"%l{n}" if n else "%v0"
        lines += [
            f"%old{n} = tensor.extract_slice %a{n}{here} : {rows} to {row}",
            f"%sum{n} = arith.addi %v{n}, %old{n} : {row}",
            f"%a{n + 1} = tensor.insert_slice %sum{n} into %a{n}{here} : {row} into {rows}",
            f"%s{n + 1} = tensor.insert_slice %sum{n} into %s{n}{here} : {row} into {rows}",
            f"%last{n} = tensor.extract_slice %s{n + 1}{last} : {rows} to {row}",
            f"%v{n + 1} = arith.xori %sum{n}, %last{n} : {row}",
            f"%l{n + 1} = scf.for %i = %c0 to %turns step %c1 iter_args(%x = {start}) -> {row} {{",
            f"  %y = arith.addi %x, %v0 : {row}",
            f"  scf.yield %y : {row}",
            "}",
        ]
    results = f"%v{steps}, %a{steps}, %a0, %l{steps}, %s{steps}"
    return "\n".join([*lines, f"return {results} : {row}, {rows}, {rows}, {row}, {rows}", "}"])


def test_a_long_chain_of_writes_keeps_its_values(project):
    steps, x = 70, np.arange(4, dtype=np.int32)
    given = np.arange(4 * steps, dtype=np.int32).reshape(steps, 4)
    value, sums = x, given.copy()
    for n in range(steps):
        sums[n] += value
        value = sums[n] ^ sums[max(n - 1, 0)]
    results = project.build_text(written_in_turn(steps), "cpu")(x, given, np.int64(3))
    for result, expected in zip(results, [value, sums, given, x + 3 * steps * x], strict=True):
        assert result.tolist() == expected.tolist()


def test_a_long_computation_of_an_offset_moves_into_the_launch(project):
    lines = [
        "func.func @f(%x: tensor<8xf32>, %at: tensor<i64>) -> tensor<4xf32> {",
        "%s0 = tensor.extract %at[] : tensor<i64>",
        "%three = arith.constant 3 : i64",
        *(f"%s{n + 1} = arith.{('muli', 'addi')[n % 2]} %s{n}, %s0 : i64" for n in range(1200)),
        "%low = arith.andi %s1200, %three : i64",
        "%offset = arith.index_cast %low : i64 to index",
        "%part = tensor.extract_slice %x[%offset] [4] [1] : tensor<8xf32> to tensor<4xf32>",
        "%y = math.tanh %part : tensor<4xf32>",
        "return %y : tensor<4xf32>\n}",
    ]
    model = project.write("net.mlir", "\n".join(lines))
    project.scons(f"model={model}", "target=sm_80", "until=plan")
    assert "memref.load" not in next(project.root.glob("build/**/*-plan.mlir")).read_text()
