"""One case in PyTorch eager or in ONNX Runtime. It runs in the `torch` toolchain's Python.

It saves its inputs and its first result, and prints their files. Then, for each line that it reads,
it runs for that many seconds and prints the median.
"""

import argparse
import functools
import json
import os
import runpy
import statistics
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networks
import numpy as np
import torch
from networks import Case

MODELS = Path(__file__).resolve().parents[2] / "models"
THREADS = int(os.environ["OMP_NUM_THREADS"])


def script(path: str, *arguments: Any) -> Any:
    """The very module that our build exports."""
    sys.path.insert(0, str((MODELS / path).parent))
    return runpy.run_path(str(MODELS / path))["model"](*arguments)


def resnet18(checkpoint: str) -> Case:
    module, image = script("resnet18/classifier.py", checkpoint)
    return module.eval(), {"x": image}


def minilm(checkpoint: str, length: str) -> Case:
    ids = torch.randint(1000, 20000, (1, int(length)))
    module = script("minilm/minilm.py", checkpoint)[0]
    return module.eval(), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def transformers(checkpoint: str, length: str) -> Case:
    module, inputs, *_ = script("transformers/pretrained.py", checkpoint, int(length), "float32", 1)
    return module.eval(), inputs


def prefill(checkpoint: str, length: str, dtype: str) -> Case:
    from transformers import AutoModelForCausalLM

    module = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype)
    return module.eval(), {"input_ids": torch.arange(int(length))[None], "logits_to_keep": 1}


def whisper(checkpoint: str, file: str) -> Case:
    """From 16 kHz samples to text, whose bytes are the result."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    module = WhisperForConditionalGeneration.from_pretrained(checkpoint, dtype=torch.float32)
    processor = WhisperProcessor.from_pretrained(checkpoint)
    with wave.open(file) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / np.float32(2**15)

    def transcribe() -> Any:
        features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
        (text,) = processor.batch_decode(module.generate(features), skip_special_tokens=True)
        return torch.tensor(list(text.strip().encode()))

    return transcribe, {}


def onnx_file(file: str, length: str) -> Case:
    """A published BERT, which is its own module."""
    ids = torch.randint(1000, 20000, (1, int(length)))
    masks = {"attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
    return Path(file), {"input_ids": ids, **masks}


def row_sums(rows: str, columns: str) -> Case:
    return torch.sum, {"input": torch.randn(int(rows), int(columns)), "dim": 1}


def matmul(m: str, n: str, k: str) -> Case:
    return torch.matmul, {
        "input": torch.randn(int(m), int(k)),
        "other": torch.randn(int(k), int(n)),
    }


def in_onnx_runtime(module: Any, inputs: dict[str, Any]) -> tuple[str, Callable[[], Any]]:
    """A module's file has fixed shapes, which lets it fold the most."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if not (file := module if isinstance(module, Path) else Path("model.onnx")).exists():
        partial = file.with_suffix(".partial")
        torch.onnx.export(module, (), partial, kwargs=inputs, input_names=[*inputs], dynamo=False)
        partial.rename(file)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(file, settings, providers=["CPUExecutionProvider"])
    feed = {input.name: inputs[input.name].numpy() for input in session.get_inputs()}
    return f"ONNX Runtime {onnxruntime.__version__}", lambda: session.run(None, feed)


def first_of(result: Any) -> Any:
    while not hasattr(result, "shape"):
        result = next(iter(result.values() if hasattr(result, "values") else result))
    return torch.as_tensor(result).float().numpy()


def median_seconds(work: Callable[[], Any], duration: float) -> float:
    work()
    seconds: list[float] = []
    while len(seconds) < 5 or sum(seconds) < duration:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    cases: dict[str, Callable[..., Case]] = {
        "resnet18": resnet18,
        "minilm": minilm,
        "transformers": transformers,
        "prefill": prefill,
        "whisper": whisper,
        "onnx_file": onnx_file,
        "row_sums": row_sums,
        "matmul": matmul,
        "network": lambda name: getattr(networks, name)(),
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("--packages", default="")
    parser.add_argument("runtime", choices=["torch", "onnx"])
    parser.add_argument("case", choices=cases)
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    sys.path.append(options.packages)
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)

    module, inputs = cases[options.case](*options.arguments)
    if options.runtime == "onnx":
        name, work = in_onnx_runtime(module, inputs)
    else:
        name, work = f"PyTorch {torch.__version__}", functools.partial(module, **inputs)
    arrays = [value.numpy() for value in inputs.values() if torch.is_tensor(value)]
    with torch.inference_mode():
        files = [str(Path(f"peer{n}.npy").resolve()) for n in range(len(arrays) + 1)]
        for file, array in zip(files, [*arrays, first_of(work())], strict=True):
            np.save(file, array)
        started = {"name": name, "inputs": files[:-1], "result": files[-1]}
        print(json.dumps(started), file=answers, flush=True)
        for line in sys.stdin:
            print(median_seconds(work, float(line)), file=answers, flush=True)


if __name__ == "__main__":
    main()
