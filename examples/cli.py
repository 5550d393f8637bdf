"""What the examples' commands share: a real model by `--provider`, or else scripted replies."""

import io
import re
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from quoth import Provider, QuothError, ReplyError, Request, TurnLimitError, load_provider
from quoth.testing import ScriptedProvider

Script = Iterable[Any] | Callable[[Request], Any]

_SETTINGS = ("max_output_tokens", "temperature")
# Control characters but tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def command_line(description: str | None) -> ArgumentParser:
    """A parser that has the options for choosing a model. Add the example's own to it."""
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    model = parser.add_argument_group("a real model, in place of scripted replies")
    model.add_argument("--provider", help="such as openai, anthropic, ollama or local")
    model.add_argument("--model", help="the model's id")
    model.add_argument("--api-base", metavar="URL", help="the server's address")
    model.add_argument("--max-output-tokens", metavar="N", type=positive, help="of each reply")
    model.add_argument("--temperature", metavar="T", type=float)
    return parser


def positive(text: str) -> int:
    """The `type=` of an option that counts from 1."""
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def say(*parts: object) -> None:
    """Print what a model wrote, without letting it send control codes to the terminal."""
    print(*map(printable, parts))


def note(text: str) -> None:
    """The same, on stderr."""
    print(printable(text), file=sys.stderr)


def give_up(reason: object) -> NoReturn:
    """End with status 3, which says that the program worked and the model did not."""
    note(f"The model failed at the task: {reason}")
    sys.exit(3)


def printable(value: object) -> str:
    """Its text, with whatever a terminal would obey written as an escape that is also JSON's."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", str(value))


class DocumentError(Exception):
    """A file is not worth sending to a model."""


def read_document(path: Path, most_bytes: int) -> str:
    """A file's text, without its BOM and with plain line ends."""
    if path.stat().st_size > most_bytes:
        raise DocumentError(f"{path} has more than {most_bytes:,} bytes. Split it.")
    try:
        text = path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise DocumentError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    if not text:
        raise DocumentError(f"{path} is empty.")
    return text


@contextmanager
def open_provider(args: Namespace, script: Script | None) -> Iterator[Provider]:
    """The provider that `args` name, or else one that follows `script`. Says which on stderr.

    Pass no script for the user's own input, which scripted replies would not fit. An error of
    Quoth's, Pydantic's or a file's in the block ends the program with its message alone.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Or a pipe on Windows refuses what a model wrote.
    try:
        with _choose(args, script) as provider:
            yield provider
    except (ReplyError, TurnLimitError) as error:
        give_up(error)
    except (QuothError, DocumentError, OSError, ValidationError) as error:
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _choose(args: Namespace, script: Script | None) -> Provider:
    settings = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    if args.provider:
        provider = load_provider(args.provider, model=args.model, api_base=args.api_base)
        for name, value in settings.items():
            if not hasattr(provider, name):
                sys.exit(f"Error: {args.provider} does not take --{name.replace('_', '-')}.")
            setattr(provider, name, value)
        note(f"Using {args.provider}, {provider.model or 'its default model'}.")
        return provider
    if args.model or args.api_base or settings:
        sys.exit("Error: The options of a real model need --provider.")
    if script is None:
        sys.exit("Error: The scripted replies fit only the sample. Pass --provider and --model.")
    note("Offline: scripted replies. For a model, pass --provider and --model.")
    return ScriptedProvider(script)
