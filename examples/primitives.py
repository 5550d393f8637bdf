"""The steps behind a prompt function, one at a time: render, call and parse."""

from pydantic import TypeAdapter, ValidationError

from examples.cli import command_line, open_provider, say
from examples.handbook import HANDBOOK
from examples.prompts import template
from quoth import Provider, parse

NUMBERS = template("numbers.j2")


def run(provider: Provider) -> None:
    """Ask for a list of numbers by hand, and then in one step."""
    text = NUMBERS(document=HANDBOOK["prices"], schema=TypeAdapter(list[int]).json_schema())
    say("Rendered:", text)

    reply, _tool_requests = provider.call(text)
    say("Reply:", reply)

    try:
        say("Parsed:", parse(reply, list[int]))
    except ValidationError as error:  # `parse` takes bare JSON, and many models add to it.
        say("Not parsed:", error.errors()[0]["msg"])

    # This supplies `schema`, has it enforced where it can be, and finds the JSON in the reply.
    numbers, _ = provider.prompt(NUMBERS, output_type=list[int], document=HANDBOOK["hours"])
    say("In one step:", numbers)


SCRIPT = ["[14, 32]", "Here they are:\n```json\n[8, 19]\n```"]

if __name__ == "__main__":
    with open_provider(command_line(__doc__).parse_args(), SCRIPT) as provider:
        run(provider)
