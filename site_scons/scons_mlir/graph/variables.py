"""The `name=value` variables of the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from SCons.Script import ARGUMENTS, GetLaunchDir

from scons_mlir.errors import UserError, suggestion

#: What each variable means. A model adds its own.
DECLARED = {
    "target": "sm_75 and later, cpu (the default), cpu-<llvm cpu name>, kokkos, spirv-cpu or "
    "vulkan; commas for several",
    "model": "a folder under models/, or the path of a .mlir, .onnx, .py or .pt2 file",
    "pipeline": "the lowering pipeline (default: tuned)",
    "era": "the toolchain that reads the model: old, mlir19, mlir20 or new (default: found)",
    "tf32": "yes lets NVIDIA tensor cores multiply f32 with 10-bit fractions (default: no)",
    "winograd": "yes makes the CPU's convolutions quicker, but lets a NaN or a huge pixel spoil "
    "its neighbours (default: no)",
    "activations": "bf16 rounds the inputs of products, on an NVIDIA GPU or a CPU with bf16 dot "
    "products; int16 rounds what a CPU multiplies quantised weights by (default: f32)",
    "transform": "yes applies the transform script in the model's file; or the path of a script",
    "until": "stop after this stage",
    "cache": "a folder, the URL of a shared cache, or off (default: in SCONS_MLIR_HOME)",
    "upload": "yes also stores results in the shared cache (default: no)",
    "emulate": "for run and check: auto (only where there is no GPU or driver), yes or no",
    "runner": "where run, check, bench and tune run: ssh://[user@]host[:port][/folder], or a "
    "command prefix such as 'srun --gpus=1'",
    "cuda_runtime": "a toolchain whose libmlir_cuda_runtime.so is linked in place of our own",
    "args": "arguments for the executable, for bench and tune, or for pytest",
}


def given(name: str) -> str | None:
    value = ARGUMENTS.get(name)
    return None if value is None else str(value)


def choice(name: str, choices: Sequence[str], default: str = "") -> str:
    """Without a default, it is the first choice."""
    value = given(name) or str(default) or choices[0]
    if value.lower() not in choices:
        raise UserError(f"{name}={value} is not known. {suggestion(value, choices)}")
    return value.lower()


def as_path(value: str) -> Path:
    """A path as the user typed it. The shell does not expand a ~ that follows `name=`."""
    return Path(GetLaunchDir(), Path(value).expanduser())


def mlir_variable(env: Any, name: str, default: str | int, help: str) -> str | int:
    """Declares a variable and returns its value, which has the default's type."""
    DECLARED[name] = f"{help} (default: {default})"
    value = given(name)
    if value is None or isinstance(default, str):
        return value or default
    try:
        return int(value)
    except ValueError:
        raise UserError(f"{name}={value} must be a whole number, such as {default}") from None


def refuse_unknown() -> None:
    for name in ARGUMENTS:
        if name not in DECLARED:
            raise UserError(f"unknown variable '{name}'. {suggestion(name, DECLARED)}")


def refuse_near_misses() -> None:
    """A project may read variables of its own, so only those that look like a slip are errors."""
    for name in sorted(ARGUMENTS.keys() - DECLARED.keys()):
        import difflib

        ours = DECLARED.keys() - {"model"}  # which only MlirModels reads; `mode` is common
        if close := difflib.get_close_matches(name.lower(), ours, n=1, cutoff=0.8):
            raise UserError(
                f"unknown variable '{name}'. Did you mean '{close[0]}'? "
                "If it is the project's own, declare it first with env.MlirVariable."
            )
