"""CPU to import, define a typed prompt and render it, beside Jinja and Pydantic alone."""

import os
import resource
import subprocess
import sys

from .rounds import compare, timed

MODEL = "from pydantic import BaseModel\nclass Person(BaseModel):\n name: str\n age: int\n"
FLOOR = f"""{MODEL}
import json, jinja2
jinja2.Environment().from_string("Extract: {{{{ text }}}}").render(text="Ada")
json.dumps(Person.model_json_schema())
"""
QUOTH = f"""{MODEL}
from quoth import prompt
@prompt
def extract(text: str) -> Person:
    "Extract: {{{{ text }}}}"
extract.render("Ada")
"""


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def program(source, python=sys.executable):
    command = [python, "-c", source]
    # With no cached bytecode, both sides would mostly measure the compiler.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return timed(lambda: subprocess.run(command, check=True, env=env), repeat=3, clock=children_cpu)


if __name__ == "__main__":
    compare(
        "Import, define and render", {"jinja2 + pydantic": program(FLOOR), "quoth": program(QUOTH)}
    )
