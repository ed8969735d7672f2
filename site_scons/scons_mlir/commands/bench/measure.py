"""What `bench` measures, as the data that it saves and prints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scons_mlir.commands.bench.profiler import Profile, Profiler
from scons_mlir.commands.bench.work import Work, work_of
from scons_mlir.ir import Op, Shaped

FORMAT = 1
_GIGA = 1e9


def measure(
    profiler: Profiler, kernels: Mapping[str, Op], entry: str | None, size: int, runs: int | None
) -> dict[str, Any]:
    options = ["--size", str(size), *(["--runs", str(runs)] if runs else [])]
    profiles = [(e, profiler.profile(e["name"], *options)) for e in profiler.entries(entry)]
    peaks = profiler.report("--peaks")
    runner = {"name": profiler.machine.name, "host": peaks["host"], "cpu": peaks["cpu"]}
    return {
        "device": peaks["device"],
        "runner": runner if profiler.machine.name else None,
        "peak": {
            "gb_per_s": peaks["bytes"] and peaks["bytes"] / _GIGA,
            "gflop_per_s": {type: rate / _GIGA for type, rate in peaks["operations"].items()},
        },
        "entries": [_entry(each, profile, kernels, peaks) for each, profile in profiles],
    }


def _entry(
    entry: Mapping[str, Any], profile: Profile, kernels: Mapping[str, Op], peaks: Any
) -> dict[str, Any]:
    works = dict.fromkeys(profile.calls, Work())
    for name, calls in profile.calls.items():
        for indices, count in calls.items():
            works[name] = sum(count * [work_of(name, indices, kernels)], works[name])
    whole = sum(works.values(), Work())
    if not kernels:  # a pipeline without any: all that is known is what goes in and comes out
        weights = [
            Shaped(tuple(a["shape"]), a["element"]) for a in entry["arguments"] if "weight" in a
        ]
        whole = Work(sum(each.static_bytes for each in profile.inputs + weights + profile.results))
    elements = sum(input.static_bytes // input.width for input in profile.inputs)
    medians = {name: _median(seconds) for name, seconds in profile.kernel_seconds.items()}
    p50, low, high = np.percentile(profile.seconds, [50, 10, 90])
    return {
        "name": entry["name"],
        "inputs": [input.shape for input in profile.inputs],
        "runs": len(profile.seconds),
        "p50_ms": p50 * 1e3,
        "p10_ms": low * 1e3,
        "p90_ms": high * 1e3,
        "elements": elements,
        "gelements_per_s": _rate(elements, p50),
        **_rates(whole, p50, peaks),
        "kernels": [
            {
                "name": name,
                "calls": profile.calls[name].total(),
                "p50_ms": seconds * 1e3,
                "share": seconds / (sum(medians.values()) or 1),
                **_rates(works[name], seconds, peaks),
            }
            for name, seconds in sorted(medians.items(), key=lambda item: -item[1])
        ],
    }


def _rates(work: Work, seconds: float, peaks: Any) -> dict[str, float | None]:
    """A share of the peak is the time that the work takes at that peak, over the time it took."""
    of_bandwidth = of_arithmetic = None
    if peaks["bytes"] and seconds:
        wide = peaks["operations"]["f32"]
        narrow = work.narrow_operations / peaks["operations"].get("f16", wide)
        of_arithmetic = ((work.operations - work.narrow_operations) / wide + narrow) / seconds
        of_bandwidth = work.bytes / peaks["bytes"] / seconds
    rates = {
        "bytes": work.bytes,
        "gb_per_s": _rate(work.bytes, seconds),
        "of_peak_bandwidth": of_bandwidth,
        "flop": work.operations,
        "gflop_per_s": _rate(work.operations, seconds),
        "of_peak_arithmetic": of_arithmetic,
    }
    return rates if work.is_counted else dict.fromkeys(rates)


def _rate(amount: float, seconds: float) -> float:
    return amount / seconds / _GIGA if seconds else 0


def _median(seconds: Sequence[float]) -> float:
    return float(np.median(seconds))


def describe(measured: Mapping[str, Any]) -> str:
    lines = [f"{measured['program']} for {measured['target']}, on {measured['device']}"]
    if runner := measured["runner"]:
        lines.append(f"through {runner['name']}, on the host {runner['host']} ({runner['cpu']})")
    if bandwidth := measured["peak"]["gb_per_s"]:
        rates = measured["peak"]["gflop_per_s"].items()
        arithmetic = ", ".join(f"{rate:.1f} GFLOP/s in {type}" for type, rate in rates)
        lines.append(f"measured peak: {bandwidth:.1f} GB/s from memory, {arithmetic}")
    for entry in measured["entries"]:
        lines += ["", *_describe_entry(entry)]
    return "\n".join([*lines, "", f"to reproduce: {measured['reproduce']}"])


def _describe_entry(entry: Mapping[str, Any]) -> list[str]:
    inputs = ", ".join(entry["inputs"][:4]) + ", ..." * (len(entry["inputs"]) > 4)
    times = (
        f"{entry['name']}({inputs}): P50 {entry['p50_ms']:.4f} ms, spread {entry['p10_ms']:.4f} to "
        f"{entry['p90_ms']:.4f} (P10 to P90 of {entry['runs']} runs)"
    )
    rates = (
        f"  {entry['gelements_per_s']:.3g} GElements/s, "
        f"{_tenths(entry['gb_per_s'])} GB/s ({_percent(entry['of_peak_bandwidth'])} of peak)"
    )
    if not entry["kernels"]:
        return [times, rates]
    return [
        times,
        f"{rates}, {_tenths(entry['gflop_per_s'])} GFLOP/s "
        f"({_percent(entry['of_peak_arithmetic'])} of peak)",
        "   share         ms  calls    GB/s  peak   GFLOP/s  peak  kernel",
        *(
            f"  {k['share']:6.1%} {k['p50_ms']:10.4f} {k['calls']:6} "
            f"{_tenths(k['gb_per_s']):>7} {_percent(k['of_peak_bandwidth']):>5} "
            f"{_tenths(k['gflop_per_s']):>9} {_percent(k['of_peak_arithmetic']):>5}  {k['name']}"
            for k in entry["kernels"]
        ),
    ]


def _percent(share: float | None) -> str:
    return "?" if share is None else f"{share:.0%}"


def _tenths(rate: float | None) -> str:
    return "?" if rate is None else f"{rate:.1f}"
