"""Drafts with a real model and waits for review: `review_program.py DATABASE URL MODEL`."""

import asyncio
import sys

from pydantic import BaseModel

from quoth import Inbox, Workflow, prompt, track_usage, workflow
from quoth.providers import OllamaAPI


class Verdict(BaseModel):
    ok: bool


@prompt
async def draft(product: str):
    """Write one short sentence that advertises {{ product }}. Reply with that sentence only."""


@workflow
async def advertise(product, provider, inbox):
    text = await draft(product, provider=provider)
    verdict = await inbox.request(text, output_type=Verdict)
    return f"{'Approved' if verdict.ok else 'Declined'}: {text}"


async def main(database, url, model):
    provider = OllamaAPI(model, base_url=url, temperature=0, max_output_tokens=150)
    with Inbox(database) as inbox, track_usage() as meter:
        async with provider, Workflow(database, run_id="advert"):
            print(await advertise("a kettle", provider, inbox))
    print(f"Model calls: {meter.calls}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
