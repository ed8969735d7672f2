"""Checks each bundled program against PyTorch on this machine's GPU, and times both.

    python3 run.py [--emulate] [PROGRAM ...]

It needs PyTorch 2.5 or later and NumPy, but no network and no toolchain: the weights are random.
The status is 1 if a program is wrong or its trial cannot finish. A missed goal for speed only
shows in the table.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import FORMAT

try:
    import torch
    from trial import Trial, Wrong
    from trials import TRIALS
except ModuleNotFoundError as error:
    sys.exit(f"error: this Python has no {error.name}. Use one with PyTorch and NumPy.")

HERE = Path(__file__).resolve().parent


def rows(trial: Trial) -> list[str]:
    given, lines = trial.program.get("goals", {}), []
    goals = {(what, peer): ratio for what in given for peer, ratio in given[what].items()}
    for timing in trial.timings:
        ratio, goal = timing.theirs / timing.ours, goals.pop((timing.what, timing.peer), None)
        figures = [f"{timing.ours * 1e3:.4f}", f"{timing.theirs * 1e3:.4f}", f"{ratio:.2f}"]
        figures.append(f"{goal}: {'met' if ratio >= goal else 'MISSED'}" if goal else "")
        what = f"{trial.name} {timing.what}".strip()
        lines.append([what, timing.peer, *(["-"] * 4 if trial.emulated else figures)])
    for (what, peer), goal in goals.items():
        lines.append([f"{trial.name} {what}".strip(), peer, "", "", "", f"{goal}: not measured"])
    return [f"| {' | '.join(line)} |" for line in lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", metavar="PROGRAM", nargs="*", help="default: all")
    parser.add_argument("--emulate", action="store_true", help="without a GPU: only checks count")
    options = parser.parse_args()
    manifest = HERE / "bundle.json"
    bundle = json.loads(manifest.read_bytes()) if manifest.exists() else {}
    if bundle.get("format") != FORMAT:
        parser.error("this runs inside the archive that make_bundle.py writes. Unpack that.")
    programs = bundle["programs"]
    if unknown := set(options.names) - programs.keys():
        parser.error(f"there is no {', '.join(unknown)}. Choose from: {', '.join(programs)}.")
    if not options.emulate and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To check the programs without one, give --emulate.")

    device = "the emulator: times mean nothing" if options.emulate else torch.cuda.get_device_name()
    print(f"PyTorch {torch.__version__}, {device}", flush=True)
    torch.set_float32_matmul_precision("highest")  # the environment can make tf32 the default
    table, wrong, unfinished = [], [], []
    for name in options.names or programs:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            trial = Trial(name, programs[name], HERE / name, Path(scratch), options.emulate)
            try:
                TRIALS[trial.program["kind"]](trial)
                table += rows(trial)
                print(*rows(trial), sep="\n", flush=True)  # in case the run is cut short
            except (Wrong, subprocess.TimeoutExpired) as error:
                trial.say(f"WRONG: {error}")
                wrong.append(name)
            except (OSError, RuntimeError) as error:  # such as a full disk, or PyTorch's full GPU
                trial.say(f"UNFINISHED: {error}")
                unfinished.append(name)
        torch.cuda.empty_cache()  # our programs need the memory too

    print("\n| Program | Against | Ours, ms | Theirs, ms | Our speed / theirs | Goal |")
    print("|---|---|---|---|---|---|", *table, sep="\n", flush=True)
    for what, names in ("programs are wrong", wrong), ("trials could not finish", unfinished):
        if names:
            print(f"error: these {what}: {', '.join(names)}", file=sys.stderr)
    return 1 if wrong or unfinished else 0


if __name__ == "__main__":
    sys.exit(main())
