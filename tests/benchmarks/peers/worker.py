"""A program in a library's environment, which stays alive between rounds.

The first line on stdin names a function in `programs` and its arguments. That function sets up,
and returns another, which is called with the arguments on each later line. All lines are JSON.
"""

import json
import os
import subprocess
import sys
import traceback
from contextlib import contextmanager
from importlib import import_module

from .environments import ROOT, python, variables


@contextmanager
def worker(library, program, mock, **arguments):
    """Gives the function that `program`, such as "steps.dbos", returns in that environment."""
    command = [python(library), "-m", __name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, env=variables(mock), text=True, **pipes) as process:

        def call(*values):
            print(json.dumps(values), file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                raise SystemExit(f"{program} failed in the environment of {library}: see above.")
            return json.loads(reply)

        call(program, arguments)
        yield call


def serve():
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints is not a reply.
    program, arguments = json.loads(input())
    module, name = program.split(".")
    function = getattr(import_module(f".programs.{module}", __package__), name)(**arguments)
    print("null", file=replies)
    for line in sys.stdin:
        print(json.dumps(function(*json.loads(line))), file=replies)


if __name__ == "__main__":
    try:
        serve()
    except BaseException:
        traceback.print_exc()
    os._exit(0)  # A library's threads may be waiting still.
