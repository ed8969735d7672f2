"""Drives `scons-mlir problem`, and the commands that it prints."""

import json
import os
import re
import subprocess
import sysconfig

from support import succeeded

_ENVIRONMENT = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}


def try_shell(folder, command):
    return subprocess.run(
        command, shell=True, cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True
    )


def shell(folder, command):
    return succeeded(try_shell(folder, command)).stdout


def printed_commands(printed):
    """By target, then by the comment above each."""
    return {
        part.partition(",")[0]: dict(re.findall(r"  # (.*)\n  (.*)", part))
        for part in printed.split("\nFor ")[1:]
    }


def measure(project, *words, arguments=""):
    return json.loads(project.scons("-s", *words, "bench", f"args=--json {arguments}").stdout)
