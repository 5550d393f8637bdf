"""Whether a model answers rightly about a fact that changed, with and without its outdated line.

    python -m tests.benchmarks.changed_facts --model NAME [--url URL]

The cases are model-written and model-labelled. Each has its marks given, so no extractor is tried.
"""

import argparse
import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from quoth.memory import Budget
from quoth.memory.types import Hit, Hits
from quoth_memory._internal import PromptParts

from .answers import answer_request, model_on_ollama

CASES = Path(__file__).with_suffix(".jsonl")


def prompt_for(case, budget):
    """The question after the old and the new line, and two that have nothing to do with it."""
    lines = [
        (case["new"], 5, "latest"),
        (case["old"], 2, "outdated"),
        ("I had a long week, and I slept badly.", 3, None),
        ("My sister likes hiking.", 6, None),
    ]
    hits = (
        Hit(text, month, 1, "chat", "user", None, datetime(2024, month, 3, tzinfo=UTC), status=mark)
        for text, month, mark in lines
    )
    found = Hits(hits, now=datetime(2024, 7, 3, tzinfo=UTC))
    return PromptParts(case["question"], hits=found).pack(budget).messages[-1].text


def is_right(case, answer):
    said = answer.lower()
    return case["right"] in said and not ("wrong" in case and case["wrong"] in said)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", help="Ollama's address")
    options = parser.parse_args()
    cases = [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]
    with model_on_ollama(options.model, options.url) as model:
        for outdated in (None, 0):
            results = defaultdict(list)
            for case in cases:
                reply = model.turn(answer_request(prompt_for(case, Budget(outdated=outdated))))
                results[case["about"]].append(is_right(case, reply.text))
            for about, rights in results.items():
                print(f"outdated={outdated}, {about}: {sum(rights)} of {len(rights)}", flush=True)


if __name__ == "__main__":
    main()
