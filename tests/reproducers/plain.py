"""Runs scripts where adaprops cannot be imported, each in a fork of one process that is warm."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple


class Outcome(NamedTuple):
    ending: str  # "passed", "assertion" if its own last line failed, or else "broke"
    output: str


class PlainPython:
    def __init__(self, *modules):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self._server = subprocess.Popen(
            [sys.executable, "-B", "-P", __file__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def run(self, script, folder="."):
        print(json.dumps([script, os.fspath(folder)]), file=self._server.stdin, flush=True)
        return Outcome(*json.loads(self._server.stdout.readline()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.communicate()


def _status(file, folder):
    os.chdir(folder)
    try:
        runpy.run_path(file, run_name="__main__")
    except BaseException as error:
        traceback.print_exc()
        last = traceback.extract_tb(error.__traceback__)[-1]
        return 1 if isinstance(error, AssertionError) and last.filename == file else 2
    return 0


def _serve(modules):
    sys.modules["adaprops"] = None
    for name in modules:
        with suppress(ImportError):  # then the script has to find it
            import_module(name)
    for script, folder in map(json.loads, sys.stdin):
        with tempfile.NamedTemporaryFile(suffix=".py") as file, tempfile.TemporaryFile() as log:
            file.write(script.encode())
            file.flush()
            if not (child := os.fork()):
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                status = _status(file.name, folder)
                sys.stdout.flush()
                os._exit(status)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            log.seek(0)
            ending = {0: "passed", 1: "assertion"}.get(status, "broke")
            print(json.dumps([ending, log.read().decode(errors="replace")]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1:])
