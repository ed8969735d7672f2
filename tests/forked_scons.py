"""Runs scons in a fork of a process that has done the imports, which are most of a small build."""

import atexit
import multiprocessing
import os
import resource
import sys
import time

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "numpy",
        "pytest",
        "SCons.Script",
        "SCons.Platform.posix",
        "scons_mlir.graph",
        "scons_mlir.engine.cache.entry",
        "scons_mlir.engine.watch.python",
    ]
)


def start_scons(root, *arguments, log=os.devnull, largest_file=resource.RLIM_INFINITY, **variables):
    process = _CONTEXT.Process(target=_scons, args=(root, arguments, log, largest_file, variables))
    process.start()
    return process


def _scons(root, arguments, log, largest_file, variables):
    import SCons.Script

    os.setpgid(0, 0)
    os.chdir(root)
    os.environ.update(variables)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    if largest_file != resource.RLIM_INFINITY:
        sys.dont_write_bytecode = True  # Python would keep a truncated .pyc, for every other test
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv = ["scons", "-Q", *arguments]
    SCons.Script._SConscript.launch_dir = str(root)  # these two were set by the import
    SCons.Script.start_time = time.time()
    try:
        SCons.Script.main()
    finally:
        atexit._run_exitfuncs()
