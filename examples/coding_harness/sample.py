"""A project with one bug, and scripted replies that repair it."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from quoth import Reply
from quoth.testing import tool_call

TASK = "Fix total"
FILES = {
    "shop.py": '''\
def total(items):
    """The cost of (price, quantity) pairs."""
    return sum(price + quantity for price, quantity in items)
''',
    "test_shop.py": """\
from shop import total


def test_total():
    assert total([(5, 2), (3, 4)]) == 22
""",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}


@contextmanager
def project() -> Iterator[Path]:
    """The project, in a folder that is removed afterwards."""
    with TemporaryDirectory(prefix="shop-") as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text, "utf-8")
        yield Path(folder)


def script() -> Iterator[Reply | str]:
    """Only the replies are made up. The tools that they call, and the tests, really run."""
    yield tool_call("read_file", path="shop.py")
    yield tool_call("edit_file", path="shop.py", old="price + quantity", new="price * quantity")
    check = [sys.executable, "-c", "import shop; print(shop.total([(5, 2)]))"]
    yield tool_call("run_command", command=shlex.join(check))
    yield "total added each price to its quantity. It now multiplies them."
    yield from repeat("The script has ended. For a model, pass --provider and --model.")
