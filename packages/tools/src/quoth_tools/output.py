"""What a model is shown of a tool's output."""

MAX_OUTPUT = 20_000
INTERMEDIATE = "[intermediate]"
POSSIBLY_DONE = "It is possibly done: its effects may have occurred, so check before repeating it."


class Capped(str):
    """Text that already has its marker, which a second cut would hide."""


def capped(output: str | bytes, limit: int | None, *, dropped: int = 0) -> str:
    """Text that any server accepts: at most `limit` characters, and a marker for those cut.

    `dropped` bytes of the middle were lost before it got here.
    """
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    if limit is not None and not isinstance(text, Capped) and len(text) + dropped > limit:
        cut, head = max(len(text) - limit, 0), limit - limit // 2
        count = f"about {cut + dropped:,}" if dropped else f"{cut:,}"
        text = f"{text[:head]}\n[... {count} characters cut ...]\n{text[head + cut :]}"
    # A lone surrogate, as from os.listdir, would make every later request fail to encode.
    return text.encode(errors="replace").decode()
