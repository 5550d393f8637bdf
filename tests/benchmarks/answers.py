"""How well a model answers from what a memory recalls, as word F1 against reference answers.

    python -m tests.benchmarks.answers FILE --model NAME [--url URL] [--recall TOKENS] [--db FILE]

FILE is as for `recall`, with an `answer` to each question. The model is on Ollama. Quoth's packer
lays out every contender's lines within the same budget, on the conversation's last day. With
`--db`, replies are kept, so a run that was stopped goes on from there.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from quoth import Memory, Message, Request, evaluate
from quoth.memory import Budget, LocalEmbedder
from quoth.memory.types import Hit, Hits
from quoth.providers import OllamaAPI
from quoth_memory._internal import PromptParts
from quoth_memory.text.words import terms
from quoth_memory.times import parse_time

from .peers.worker import worker
from .recall import line

SYSTEM = "Answer the question from the retrieved memory. Reply with a few words, not a sentence."
CONTENDERS = ("evidence", "quoth", "mem0", "last")
_LONGEST_ANSWER = 24


def model_on_ollama(name, url):
    # Some versions of Ollama penalize the last 64 tokens by default, including those of the prompt.
    # That pushes the model away from quoting the lines that stand next to the question.
    return OllamaAPI(name, base_url=url, temperature=0, options={"repeat_penalty": 1})


def answer_request(message):
    messages = (Message("system", SYSTEM), Message("user", message))
    return Request(messages, max_output_tokens=_LONGEST_ANSWER)


def word_f1(output, expected):
    """F1 over stemmed words without articles, much as LoCoMo's authors score answers."""
    said, wanted = (
        Counter(terms(re.sub(r"(?i)\b(?:a|an|the|and)\b", " ", str(text))))
        for text in (output, expected)
    )
    return 2 * (said & wanted).total() / max(said.total() + wanted.total(), 1)


def sample(conversations, count, skip=0):
    """Each conversation with its share of `count` questions, from one seeded order of them all."""
    every = [(n, q) for n, chat in enumerate(conversations) for q in chat["questions"]]
    random.Random(0).shuffle(every)
    chosen = every[skip : skip + count]
    each = ([q for n, q in chosen if n == number] for number in range(len(conversations)))
    return [(chat["turns"], qs) for chat, qs in zip(conversations, each, strict=True) if qs]


def quoth_prompts(turns, questions, budget, embedder):
    with Memory(embedder=embedder) as memory:
        for turn in turns:
            memory.add(turn["text"], turn["session"], turn["role"], turn["speaker"], turn["at"])
        for question in questions:
            packed = memory.pack(question["text"], budget=budget, now=turns[-1]["at"])
            if packed.receipt.fallbacks:
                raise SystemExit(packed.receipt.fallbacks[0])
            yield packed.messages[-1].text


def ranked_prompts(turns, questions, budget, rankings):
    """The prompts that hold as many of each ranking's turns as fit, best first."""
    hits = {
        t["id"]: Hit(t["text"], n, 1, t["session"], t["role"], t["speaker"], parse_time(t["at"]))
        for n, t in enumerate(turns)
    }
    for question, ranked in zip(questions, rankings, strict=True):
        found = Hits((hits[i] for i in ranked if i in hits), now=parse_time(turns[-1]["at"]))
        yield PromptParts(question["text"], hits=found).pack(budget).messages[-1].text


def cases_of(name, sampled, budget, embedder):
    """A case for each question: the message that the contender sends, and the right answer."""
    with ExitStack() as stack:
        if name == "mem0":  # It calls no model, so its server's address is never used.
            search = stack.enter_context(worker("mem0", "recall.mem0", "http://127.0.0.1:9"))
        for turns, questions in sampled:
            if name == "quoth":
                prompts = quoth_prompts(turns, questions, budget, embedder)
            else:
                rankings = [question["evidence"] for question in questions]
                if name == "last":
                    rankings = [[turn["id"] for turn in turns[:-101:-1]]] * len(questions)
                elif name == "mem0":
                    lines = [line(turn) for turn in turns]
                    rows = zip(turns, lines, embedder.embed_many(lines), strict=True)
                    embedded = [turn | {"line": text, "vector": v} for turn, text, v in rows]
                    folder = stack.enter_context(tempfile.TemporaryDirectory())
                    rankings = search(embedded, [q["text"] for q in questions], folder)
                prompts = ranked_prompts(turns, questions, budget, rankings)
            for question, message in zip(questions, prompts, strict=True):
                yield {"message": message, "expected": str(question["answer"])}


def measure(name, cases, model, db=None):
    """Evaluate one contender's cases, and print its F1 and its input tokens for a question."""
    tokens = []

    def answer(message: str) -> str:
        reply = model.turn(answer_request(message))
        tokens.append(reply.usage.input_tokens)
        return reply.text  # One that was cut off is scored as far as it got.

    report = evaluate(answer, cases, scorer=word_f1, database=db, name=name, concurrency=1)
    if len(tokens) < len(cases):
        raise SystemExit(f"Only {len(tokens)} of {len(cases)} calls were answered.\n{report}")
    low, high = (100 * bound for bound in report.interval)
    print(
        f"{name:<10}F1 {100 * report.score:.1f} ({low:.1f} to {high:.1f}), "
        f"{sum(tokens) / len(tokens):.0f} tokens",
        flush=True,
    )
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", help="Ollama's address")
    parser.add_argument("--recall", type=int, default=800, help="tokens for recalled lines")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--skip", type=int, default=0, help="100 or more, to tune on others")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--db", help="a file that keeps reports and replies")
    options = parser.parse_args()
    sampled = sample(json.loads(options.file.read_bytes()), options.questions, options.skip)
    budget, embedder = Budget(recall=options.recall), LocalEmbedder()
    with model_on_ollama(options.model, options.url) as model:
        for name in options.only:
            measure(name, list(cases_of(name, sampled, budget, embedder)), model, options.db)


if __name__ == "__main__":
    main()
