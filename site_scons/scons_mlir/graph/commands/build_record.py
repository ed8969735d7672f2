"""The rule for `<program>.build.json`."""

from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.commands.package.build_record import WriteRecord
from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Stage


def add_record(env: Any, built: Built) -> Any:
    layout = built.layout
    files: list[tuple[str, dict[str, Any], Any]] = [("sources", {}, n) for n in layout.sources]
    used = {"new", *layout.target.device.needs}  # these compile and link the runtime
    for stage in layout.pipeline:
        names = list(filter(None, (stage.toolchain, *stage.needs)))
        used.update(names)
        known = {"name": stage.name, "toolchains": names, "overridden": built.is_overridden(stage)}
        files.append(("stages", known, layout.outputs[stage.name]))
    files += [("outputs", {}, node) for node in (built.executable, *built.libraries)]
    toolchains = project().toolchains
    heading = {
        "program": built.name,
        "target": layout.target.name,
        "pipeline": layout.pipeline.name,
        "toolchains": {
            name: {"version": toolchains[name].description, "digest": toolchains[name].digest}
            for name in sorted(used)
        },
    }
    write = WriteRecord(heading, [(section, known) for section, known, _ in files])
    record = add_rule(
        env,
        Stage("record", function=write, toolchain=None),
        layout.folder / f"{built.name}.build.json",
        [*(node for _, _, node in files), *built.checkpoint_location],
        cached=False,
    )
    for command in {"run", "check", "report", "bench", "tune"}.intersection(COMMAND_LINE_TARGETS):
        env.Alias(command, record)  # or it would describe an earlier executable
    return record
