"""What the examples' commands share: a real model by `--provider`, or else scripted replies."""

import re
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from quoth import Provider, QuothError, Request, load_provider
from quoth.testing import ScriptedProvider

Script = Iterable[Any] | Callable[[Request], Any]


def command_line(description: str | None) -> ArgumentParser:
    """A parser that has the options for choosing a model. Add the example's own to it."""
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    model = parser.add_argument_group("a real model, in place of scripted replies")
    model.add_argument("--provider", help="such as openai, anthropic, ollama or local")
    model.add_argument("--model", help="the model's id")
    model.add_argument("--api-base", metavar="URL", help="the server's address")
    return parser


def positive(text: str) -> int:
    """The `type=` of an option that counts from 1."""
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def say(*parts: object) -> None:
    """Print what a model wrote, without letting it send control codes to the terminal."""
    print(*(_printable(str(part)) for part in parts))


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


@contextmanager
def open_provider(args: Namespace, script: Script | None) -> Iterator[Provider]:
    """The provider that `args` name, or else one that follows `script`. Says which on stderr.

    Pass no script for the user's own input, which scripted replies would not fit. An error of
    Quoth's, Pydantic's or a file's in the block ends the program with its message alone.
    """
    try:
        with _choose(args, script) as provider:
            yield provider
    except (QuothError, OSError, ValidationError) as error:
        sys.exit(_printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _choose(args: Namespace, script: Script | None) -> Provider:
    if args.provider:
        provider = load_provider(args.provider, model=args.model, api_base=args.api_base)
        print(f"Using {args.provider}, {provider.model or 'its default model'}.", file=sys.stderr)
        return provider
    if args.model or args.api_base:
        sys.exit("Error: --model and --api-base need --provider.")
    if script is None:
        sys.exit("Error: The scripted replies fit only the sample. Pass --provider and --model.")
    print("Offline: scripted replies. For a model, pass --provider and --model.", file=sys.stderr)
    return ScriptedProvider(script)
