"""DSPy's side of `learning.py`, run in DSPy's own environment. It reads a job, and prints rows."""

import hashlib
import json
import sys
import time
from pathlib import Path
from random import Random
from typing import Literal

import dspy
import numpy as np

BOOTSTRAP_TRIES = 8
"""Each try is a model call. A small model is seldom right, and DSPy would try every example."""


class Ollama(dspy.LM):
    """DSPy does not know that Ollama enforces a schema for any model, and would send none."""

    supports_response_schema = True
    supported_params = frozenset({"response_format"})


def main():
    job = json.load(sys.stdin)
    cache = Path(job["cache"])
    cache.mkdir(parents=True, exist_ok=True)
    dspy.configure_cache(disk_cache_dir=str(cache / "replies"))
    model = Ollama(
        f"ollama_chat/{job['model']}",
        api_base=job["url"],
        temperature=0,
        max_tokens=job["output_tokens"],
        num_ctx=8192,
        num_thread=job["threads"],
        timeout=1800,
    )
    # The JSON adapter has Ollama enforce the form of a reply, as it does for Quoth.
    dspy.configure(lm=model, adapter=dspy.JSONAdapter(), track_usage=True)
    has_labels = isinstance(job["train"][0]["expected"], str)
    if has_labels:
        answers = [{"intent": case["expected"]} for case in job["train"]]
        fields = {"intent": Literal[tuple(sorted({answer["intent"] for answer in answers}))]}
    else:
        fields = {name: str | None for case in job["train"] for name in case["expected"]}
        answers = [dict.fromkeys(fields) | case["expected"] for case in job["train"]]
    outputs = {name: (kind, dspy.OutputField()) for name, kind in fields.items()}
    program = dspy.Predict(
        dspy.Signature({"text": (str, dspy.InputField())} | outputs, job["task"])
    )
    train = [
        dspy.Example(text=case["text"], **answer).with_inputs("text")
        for case, answer in zip(job["train"], answers, strict=True)
    ]
    program = compiled(job, program, train, fields)
    deadline = time.time() + job["seconds"]
    for text in job["texts"]:
        settings = [job[name] for name in ("way", "task", "model", "demos")]
        file = cache / hashlib.sha256(json.dumps([settings, len(train), text]).encode()).hexdigest()
        if not file.exists():
            if time.time() > deadline:
                break
            file.write_text(json.dumps(row_for(program, text, has_labels)))
        print(file.read_text(), flush=True)


def compiled(job, program, train, fields):
    if job["way"] == "labeled":
        return dspy.LabeledFewShot(k=job["demos"]).compile(program, trainset=train)
    if job["way"] == "bootstrap":
        optimizer = dspy.BootstrapFewShot(
            lambda wanted, got, trace=None: all(wanted[name] == got[name] for name in fields),
            max_bootstrapped_demos=job["demos"],
            max_labeled_demos=job["demos"],
            max_errors=len(train),
        )
        return optimizer.compile(program, trainset=Random(0).sample(train, BOOTSTRAP_TRIES))

    def embed(texts):
        return np.array([job["vectors"][text.removeprefix("text: ")] for text in texts])

    optimizer = dspy.KNNFewShot(
        job["demos"],
        train,
        dspy.Embedder(embed, caching=False),
        max_bootstrapped_demos=0,  # The examples have their answers, so no call is spent on those.
        max_labeled_demos=job["demos"],
    )
    return optimizer.compile(program)


def row_for(program, text, has_labels):
    with dspy.track_usage() as tracker:
        try:
            answer = program(text=text).toDict()
            row = {"output": answer["intent"] if has_labels else answer}
        except (dspy.utils.exceptions.AdapterParseError, ValueError) as error:
            row = {"error": f"{type(error).__name__}: {error}"[:500]}
    spent = tracker.get_total_tokens().values()
    usage = [sum(part[name] for part in spent) for name in ("prompt_tokens", "completion_tokens")]
    return row | {"usage": usage}


if __name__ == "__main__":
    main()
