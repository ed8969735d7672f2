import json

import numpy as np

from support import ROOT, Executable, tool

MODEL = f"model={ROOT / 'models/llama'}"


def ask_transformers(requests):
    script = ROOT / "tests/models/llama_reference.py"
    return json.loads(tool("torch", "python", script, input=json.dumps(requests).encode()))


def build(project, target, *arguments):
    project.scons(MODEL, f"target={target}", "emulate=yes", *arguments)
    return Executable(project.root / "build/llama" / target / "llama")


def assert_same_answer(llama, request, expected, *options, tolerance=0.02):
    logits = llama.path.with_name("logits.npy")
    done = llama.run(
        *("--prompt", request["prompt"], "--tokens", str(request["tokens"]), "--logits", logits),
        *["--raw"] * request.get("raw", False),
        *options,
    )
    np.testing.assert_allclose(np.load(logits), expected["logits"], rtol=0, atol=tolerance)
    assert done.stdout == expected["text"] + "\n"
    assert f"prefill: {expected['length']} tokens" in done.stderr
