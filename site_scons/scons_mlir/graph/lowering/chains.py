"""What the user's own stages get without asking: CUDA's tools, and a way to be called."""

import re
from collections.abc import Sequence

from scons_mlir import backends
from scons_mlir.backends.reference.wrappers import wrap_entries
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.passes.entries import pack_entries
from scons_mlir.stage import MODEL, Makes, Pipeline, Stage

_COMPILES_KERNELS = re.compile(
    r"gpu-module-to-binary|gpu-lower-to-nvvm-pipeline|test-lower-to-nvvm|gpu-to-cubin"
    r"|sparsifier\b.*\bgpu-(triple|chip)"
)
_FOR_OTHER_GPUS = re.compile(r"(rocdl|spirv|xevm)-attach-target")


def compiles_kernels(stage: Stage) -> bool:
    text = _flags_of(stage)
    return bool(_COMPILES_KERNELS.search(text)) and not _FOR_OTHER_GPUS.search(text)


def chip_named(stage: Stage) -> int:
    """The number of the latest NVIDIA chip in its flags, or 0."""
    return max(map(int, re.findall(r"\bsm_(\d+)", _flags_of(stage))), default=0)


def gpu_target(chip: int) -> str:
    """Ours that runs code for this chip. PTX for an earlier one runs on our earliest."""
    names = (name for backend in backends.known("sm_") for name in backend.NAMES)
    ours = sorted(int(name[3:]) for name in names if re.fullmatch(r"sm_\d+", name))
    return f"sm_{max((number for number in ours if number <= chip), default=ours[0])}"


def with_cuda_tools(stage: Stage) -> Stage:
    """ptxas and libdevice, unless the stage names a toolchain that has them."""
    toolchains = project().toolchains
    if not compiles_kernels(stage) or "cuda" not in list(toolchains):
        return stage
    named = (toolchains[name] for name in filter(None, (stage.toolchain, *stage.needs)))
    if any(each.name == "cuda" or "CUDA_ROOT" in each.entry.layout.environment for each in named):
        return stage
    return stage.change(needs=[*stage.needs, "cuda"])


def with_interface(
    pipeline: Pipeline, target: Target, weights: Sequence[int], has_main: bool
) -> Pipeline:
    """For a pipeline of the user's own. One that is made from ours has an interface already."""
    steps = [getattr(step, "func", step) for stage in pipeline for step in stage.passes]
    if wrap_entries in steps or pack_entries in steps or pipeline.making(Makes.PLAN):
        return pipeline
    pipeline = Pipeline(pipeline.name, [*map(_with_defaults, pipeline)])
    read = {name for stage in pipeline for name in pipeline.inputs(stage)}
    objects = [stage for stage in pipeline if stage.suffix == ".o" and stage.name not in read]
    if not objects:
        if variables.given("until"):
            return pipeline
        raise UserError(
            f"pipeline '{pipeline.name}' makes no object file. End it with mlir-translate and "
            "llc -filetype=obj, or give the stage that writes one suffix='.o'."
        )
    if not target.reference_stages and (gpu := next(filter(compiles_kernels, pipeline), None)):
        raise UserError(
            f"stage '{gpu.name}' compiles GPU code, which target {target.name} cannot run. "
            f"Build with target={gpu_target(max(map(chip_named, pipeline)))}."
        )
    first = next((s for s in pipeline if s.passes or s.tool == "mlir-opt"), objects[0])
    earlier = pipeline.stages[: pipeline.stages.index(first)]
    # The user's own tool may have lowered the types, where a function exports or imports them.
    typed = [MODEL] if any(stage.tool for stage in earlier) else []
    typed += [*(pipeline.inputs(first) or [MODEL]), first.name]
    code = [_llvm_ir_of(pipeline, stage) for stage in objects]
    from scons_mlir.backends.reference.interface import Interface

    name = "interface"
    while any(stage.name == name for stage in pipeline):
        name += "_"
    interface = Stage(
        name,
        function=Interface(len(objects), list(weights), has_main),
        reads=[*(stage.name for stage in objects), *code, *typed],
        needs=sorted({first.toolchain or "new"} - {"new"}),
        suffix=".o",
        makes=Makes.INTERFACE,
    )
    return Pipeline(pipeline.name, [*pipeline, interface])


def _llvm_ir_of(pipeline: Pipeline, stage: Stage) -> str:
    """The stage that shows how an object's functions are called. Assembly does not."""
    source = next(iter(pipeline.inputs(stage)), MODEL)
    llc = next((each for each in pipeline if each.name == source and each.tool == "llc"), None)
    return _llvm_ir_of(pipeline, llc) if llc else source


def _with_defaults(stage: Stage) -> Stage:
    """The suffix that its tool implies, and code that programs and libraries can both link."""
    flags = _flags_of(stage)
    if stage.tool == "llc" and "-relocation-model" not in flags:
        stage = stage.change(arguments=[*stage.arguments, "-relocation-model=pic"])
    if stage.suffix != ".mlir" or not stage.tool:
        return stage
    if re.search(r"-filetype[= ]obj", flags) or (
        "clang" in str(stage.tool) and "-c" in stage.arguments and "-emit-llvm" not in flags
    ):
        return stage.change(suffix=".o")
    return stage.change(suffix=".ll") if "-to-llvmir" in flags else stage


def _flags_of(stage: Stage) -> str:
    return " ".join(word for word in (*stage.passes, *stage.arguments) if isinstance(word, str))
