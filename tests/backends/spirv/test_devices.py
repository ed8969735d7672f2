"""Grids, schedules and memory on both SPIR-V targets, and Vulkan's limits and features."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import TOOLCHAINS, Executable, Project, refusal, tool

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def whole_numbers(*shape, dtype="f4"):
    """Their sums are exact, in any order."""
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def slices(x, n, scale):
    a, b, c, d = (part[:n, :n] for part in (x[:, 1:], x[1:, ::2], x[1::2, 3:], x[2:, 2:]))
    return (a * b - (c ^ d)).astype("f4") * scale


# name: (entry, inputs, the same in NumPy)
CASES = {
    "more workgroups than one axis has": ("negate", [whole_numbers(64 * 65535 + 77)], np.negative),
    "no workgroup": ("negate", [whole_numbers(0)], np.negative),
    "a long sum": ("sum", [whole_numbers(100_003)], lambda x: x.sum() + np.float32(0.5)),
    "a sum of fewer terms than lanes": ("sum", [np.float32([1, 2])], lambda _: np.float32(3.5)),
    "a long loop": (
        "fold",
        [whole_numbers(200_000, dtype="i4")],
        lambda x: np.int32(1 + x[1::2].sum() - x[::2].sum()),
    ),
    "bf16 weights": ("matvec", [whole_numbers(1100, 256), whole_numbers(256)], np.matmul),
    "tiles": (
        "matmul",
        [whole_numbers(66, 9), whole_numbers(9, 68), whole_numbers(66, 68)],
        lambda a, b, c: a @ b + c,
    ),
    "many unaligned arguments": (
        "slices",
        [whole_numbers(15, 17, dtype="i1"), 7, np.float32(1.5)],
        slices,
    ),
    "many launches": ("rounds", [whole_numbers(5), 2100], lambda x, n: x * (n + 1)),
}


class OnModestGpu(Executable):
    """Runs through the installed loader, as on a machine with a GPU, under Khronos's checks."""

    def __init__(self, path, folder):
        super().__init__(path)
        new, headers, lavapipe, layer = (
            TOOLCHAINS[name].install()
            for name in ("new", "vulkan", "lavapipe", "vulkan-validation")
        )
        triple, driver = "x86_64-conda-linux-gnu", folder / "libmodest.so"
        flags = ["--no-default-config", f"--target={triple}", f"--sysroot={new / triple}/sysroot"]
        flags += ["-fuse-ld=lld", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{headers}/include"]
        tool("new", "clang", *flags, HERE / "modest_gpu.c", "-ldl", "-o", driver)
        described = {"library_path": str(driver), "api_version": "1.3.0"}
        manifest = folder / "modest.json"
        manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": described}))
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": f"{lavapipe}/lib:{layer}/lib",
            "VK_DRIVER_FILES": str(manifest),
            "VK_LAYER_PATH": str(layer / "share/vulkan/explicit_layer.d"),
            "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
            "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "1",
        }

    def try_run(self, *arguments, **variables):
        command, environment = [self.path, *arguments], self.environment | variables
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert "Validation" not in done.stdout + done.stderr, done.stdout + done.stderr
        return done


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("devices"))
    built = {t: project.build_file(HERE / "kernels.mlir", t) for t in ("spirv-cpu", "vulkan")}
    return built | {"modest GPU": OnModestGpu(built["vulkan"].path, project.root)}


@pytest.mark.parametrize("device", ["spirv-cpu", "modest GPU"])
@pytest.mark.parametrize("name", CASES)
def test_case(built, device, name):
    entry, inputs, reference = CASES[name]
    (result,) = built[device](*inputs, options=["--entry", entry])
    np.testing.assert_array_equal(result, reference(*inputs), strict=True)


def test_both_targets_run_the_same_spirv_with_every_schedule(built):
    cpu, gpu = (built[target].path.parent for target in ("spirv-cpu", "vulkan"))
    (shaders,) = {next(folder.glob("*-spirv.mlir")).read_text() for folder in (cpu, gpu)}
    assert "spirv.ControlBarrier" in shaders
    assert "PushConstant" in shaders
    scheduled = next(gpu.glob("*-schedule.mlir")).read_text()
    assert all(f'schedule = "{name}"' in scheduled for name in ("plain", "lanes", "tiles"))


def test_the_validation_layer_is_watching(built):
    done = built["modest GPU"].run("--entry", "double", "--random", VK_LOADER_DEBUG="layer")
    assert 'Insert instance layer "VK_LAYER_KHRONOS_validation"' in done.stderr
    assert "not a GPU" not in done.stderr


@pytest.mark.parametrize(
    ("lacking", "name"),
    [
        ("Vulkan 1.2", "tiles"),
        ("Mesa 26", "a long loop"),
        ("bufferDeviceAddress", "tiles"),
        ("shaderInt64", "tiles"),
        ("shaderSignedZeroInfNanPreserveFloat32", "tiles"),
        ("shaderRoundingModeRTEFloat32", "bf16 weights"),
        ("shaderInt16", "bf16 weights"),
        ("storageBuffer16BitAccess", "bf16 weights"),
        ("shaderInt8", "many unaligned arguments"),
        ("storageBuffer8BitAccess", "many unaligned arguments"),
    ],
)
def test_what_the_device_lacks_is_named(built, lacking, name):
    gpu, (entry, inputs, _) = built["modest GPU"], CASES[name]
    message = refusal(gpu.try_run("--entry", entry, *gpu.input_options(inputs), LACKS=lacking))
    assert "Modest GPU lacks" in message
    assert lacking in message


def test_a_feature_is_needed_only_by_the_kernels_that_use_it(built):
    gpu = built["modest GPU"]
    gpu.run("--entry", "matvec", "--random", LACKS="shaderFloat64")
    message = refusal(gpu.try_run("--entry", "double", "--random", LACKS="shaderFloat64"))
    assert "lacks shaderFloat64, which the kernel map_3_f64" in message
    rounding = "shaderRoundingModeRTEFloat64"
    gpu.run("--entry", "matvec", "--random", LACKS=rounding)
    assert rounding in refusal(gpu.try_run("--entry", "double", "--random", LACKS=rounding))


def test_a_buffer_past_the_devices_largest_is_refused(built):
    gpu = built["modest GPU"]
    options = gpu.input_options([np.float32(1), 2**28 + 1])
    assert "Modest GPU allows 1073741568" in refusal(gpu.try_run("--entry", "fill", *options))


def test_a_device_is_chosen_by_its_name(built):
    run = ["--entry", "double", "--random"]
    built["modest GPU"].run(*run, SCONS_MLIR_VULKAN_DEVICE="Modest")
    message = refusal(built["modest GPU"].try_run(*run, SCONS_MLIR_VULKAN_DEVICE="Mighty"))
    assert "Modest GPU does not match SCONS_MLIR_VULKAN_DEVICE" in message


def test_without_a_gpu_it_takes_the_lavapipe_beside_it_and_says_so(built, tmp_path):
    def run(executable):
        command = [executable, "--entry", "double", "--random"]
        no_driver = {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
        return subprocess.run(command, env=no_driver, capture_output=True, text=True)

    done = run(built["vulkan"].path)
    assert done.returncode == 0
    assert "running on lavapipe" in done.stderr
    assert "emulate=yes" in refusal(run(shutil.copy(built["vulkan"].path, tmp_path)))
