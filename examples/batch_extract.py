"""Turn a folder of invoices into a JSONL file, several at a time.

Stop it in any way. The same command goes on, and pays only for documents that have no result yet.
"""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat

from examples.cli import (
    DocumentError,
    command_line,
    give_up,
    note,
    open_provider,
    positive,
    printable,
    read_document,
    say,
)
from examples.prompts import template
from quoth import (
    PromptTooLongError,
    Provider,
    Reply,
    ReplyError,
    Request,
    Usage,
    UsageLimitError,
    UsageLimits,
    Workflow,
    prompt,
    track_usage,
)


class Invoice(BaseModel):
    vendor: str
    number: str
    issued: date
    total: FiniteFloat
    currency: str = Field(min_length=3, max_length=3)


class Row(BaseModel):
    """A line of the output."""

    file: str
    invoice: Invoice


@prompt(template=template("batch_extract/extract.j2"), retries=1)
def extract(document: str) -> Invoice: ...


@dataclass
class Batch:
    rows: list[Row] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """What went wrong, by document."""
    left: list[str] = field(default_factory=list)
    """The documents that a usage limit kept from the model."""


def extract_all(
    documents: Mapping[str, str], provider: Provider, journal: Path, concurrency: int = 4
) -> Batch:
    """Extract from each named text. What the model gave is kept in `journal` as it arrives."""
    # Within a run a document is found by its text. Another model, prompt or schema is another run.
    recipe = repr((provider.name, provider.model, extract.render(""))).encode()
    run = Workflow(journal, run_id=f"invoices-{hashlib.sha256(recipe).hexdigest()[:12]}")
    batch, texts = Batch(), documents.values()
    with run, extract.map(texts, provider=provider, concurrency=concurrency, progress=True) as each:
        for (name, text), result in zip(documents.items(), each, strict=True):
            match result:
                case Invoice(number=number) if is_in(number, text):
                    batch.rows.append(Row(file=name, invoice=result))
                case Invoice(number=number):  # Held to a schema, a model finds one in any text.
                    batch.failed[name] = f"The number {number!r} is not in the document."
                case ReplyError() | PromptTooLongError():
                    batch.failed[name] = str(result)
                case UsageLimitError():
                    batch.left.append(name)
                case Exception():  # A bad key, or a server that is down, would fail the rest too.
                    raise result
    return batch


def is_in(number: str, text: str) -> bool:
    """Whether the text has this number, with spaces of any kind or none."""
    return bool(number.strip()) and "".join(number.split()) in "".join(text.split())


def read_folder(folder: Path) -> dict[str, str]:
    """The text of each document, by its path in the folder. Bad ones are named before any cost."""
    documents, problems = {}, []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        name = path.relative_to(folder)
        if any(part.startswith(".") for part in name.parts):
            continue
        if path.suffix.lower() not in (".txt", ".md"):
            note(f"Skipped {name}: it is not a .txt or .md file.")
            continue
        try:
            documents[printable(name.as_posix())] = read_document(path, most_bytes=100_000)
        except DocumentError as error:
            problems.append(str(error))
    if problems:
        raise DocumentError("\n".join(problems))
    if not documents:
        raise DocumentError(f"{folder} is not a folder that has .txt or .md files.")
    return documents


def write_rows(rows: list[Row], out: Path) -> None:
    """Replace `out` in one step, so that nobody reads half of it."""
    draft = Path(f"{out}.part")
    draft.write_text("".join(f"{row.model_dump_json()}\n" for row in rows), "utf-8", newline="\n")
    draft.replace(out)


SAMPLE = Path(__file__).with_name("sample_invoices")
INVOICES = [
    ("Bell & Spoke", "BS-2041", "2025-03-03", 90, "EUR"),
    ("Café Müller", "7718", "2025-03-11", 74.4, "EUR"),
    ("Harbor Print", "HP-88", "2025-04-02", 135.5, "USD"),
    ("Northern Locks", "NL-5", "2025-04-14", 216, "GBP"),
]


def script(request: Request) -> Reply:
    """Replies for the sample, with a made-up usage so that the token limit can be tried."""
    [values] = (values for values in INVOICES if values[0] in request.messages[0].text)
    invoice = Invoice.model_validate(dict(zip(Invoice.model_fields, values, strict=True)))
    return Reply(invoice.model_dump_json(), usage=Usage(input_tokens=200, output_tokens=50))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of UTF-8 files; default: a sample")
    parser.add_argument("--out", default=".quoth/invoices.jsonl", help="default: %(default)s")
    parser.add_argument("--concurrency", type=positive, default=4, help="default: 4")
    parser.add_argument("--token-limit", type=positive, help="start no call after spending this")
    args = parser.parse_args()
    if not args.out.lower().endswith(".jsonl"):
        parser.error("--out is replaced, so it has to be a .jsonl file")

    with open_provider(args, None if args.folder else script) as provider:
        documents = read_folder(args.folder or SAMPLE)
        with track_usage(UsageLimits(total_tokens=args.token_limit)) as spent:
            batch = extract_all(documents, provider, Path(f"{args.out}.db"), args.concurrency)
        write_rows(batch.rows, Path(args.out))

    say(f"Wrote {len(batch.rows)} of {len(documents)} invoices to {args.out}.")
    say(f"Model calls: {spent.calls}. Tokens: {spent.usage.total_tokens}.")
    for name, problem in batch.failed.items():
        note(f"{name}: {problem}")
    if batch.left:
        sys.exit(f"The token limit left {len(batch.left)} to do. The same command goes on.")
    if batch.failed:
        give_up(f"It got no invoice out of {len(batch.failed)} of the documents.")


if __name__ == "__main__":
    main()
