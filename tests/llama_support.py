import json
import os
import select
import subprocess

import numpy as np

from support import ROOT, Executable, tool

MODEL = f"model={ROOT / 'models/llama'}"


def ask_transformers(requests):
    script = ROOT / "tests/models/llama_reference.py"
    return json.loads(tool("torch", "python", script, input=json.dumps(requests).encode()))


def ask_about_chats(requests):
    script = ROOT / "tests/models/chat_reference.py"
    return json.loads(tool("torch", "python", script, input=json.dumps(requests).encode()))


class Terminal:
    """The executable, with a terminal to type at. What it prints is kept apart from the echo."""

    def __init__(self, llama, *options):
        self._keyboard, terminal = os.openpty()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", llama.path, *options],  # so that Ctrl-C is a signal
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"LD_LIBRARY_PATH": str(llama.path.parent / "emulator")},
        )
        os.close(terminal)

    def __enter__(self):
        self.listen()
        return self

    def __exit__(self, failure, *_):
        with self._process:
            try:
                self.type("\x04")
                assert failure or self._process.wait(30) == 0
            finally:
                self._process.kill()
                os.close(self._keyboard)

    def type(self, keys):
        os.write(self._keyboard, keys.encode(errors="surrogateescape"))

    def wait_for_text(self):
        assert select.select([self._process.stdout], [], [], 60)[0]

    def listen(self):
        """Standard output and standard error, up to the next prompt."""
        heard = {self._process.stdout: b"", self._process.stderr: b""}
        while True:
            is_prompting = heard[self._process.stderr].endswith(b"\n> ")
            ready = select.select(list(heard), [], [], 0 if is_prompting else 120)[0]
            if is_prompting and not ready:
                return [each.decode() for each in heard.values()]
            assert ready, heard
            for stream in ready:
                more = os.read(stream.fileno(), 4096)
                assert more, heard
                heard[stream] += more

    def say(self, line):
        self.type(line + "\n")
        return self.listen()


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
