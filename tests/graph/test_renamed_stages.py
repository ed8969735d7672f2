"""Commands and options work whatever the stages are called."""

import pytest

PRODUCT = """
    func.func @f(%a: tensor<64x64xf32>, %b: tensor<64x64xf32>) -> tensor<64x64xf32> {
      %zero = arith.constant dense<0.0> : tensor<64x64xf32>
      %r = linalg.matmul ins(%a, %b : tensor<64x64xf32>, tensor<64x64xf32>)
        outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
      return %r : tensor<64x64xf32>
    }"""


@pytest.fixture
def renamed(project):
    project.write("net.mlir", PRODUCT)
    project.write_sconstruct("""
        from scons_mlir import backends

        target = ARGUMENTS["target"]
        pipeline = backends.tuned(backends.find_target(target))
        for number, stage in enumerate(pipeline):
            pipeline = pipeline.change(stage.name, name=f"step{number}")
        env.MlirProgram("net", "net.mlir", pipeline=pipeline, era="new")
    """)
    return project


def test_tf32_and_check(renamed):
    assert "agrees" in renamed.scons("target=sm_80", "tf32=yes", "check").stdout
    assert ".tf32.tf32" in renamed.scons("target=sm_80", "tf32=yes", "-s", "show").stdout
    assert (renamed.root / "build/net/sm_80/check/traced").exists()


def test_a_chip_that_the_pins_lack(renamed):
    assert "target sm_110 is not known" in renamed.try_scons("target=sm_110").stderr


def test_own_schedules(renamed):
    renamed.write("schedules/net/cpu/no_such_kernel.mlir", "")
    assert "matches no kernel" in renamed.try_scons("target=cpu").stderr


def test_kokkos_writes_its_source(renamed):
    renamed.scons("target=kokkos", "build/net/kokkos/net.cpp")
    assert "Kokkos::" in (renamed.root / "build/net/kokkos/net.cpp").read_text()
