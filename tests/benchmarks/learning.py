"""How right a real model is on a labelled set: without examples, with them, and with DSPy.

    python -m tests.benchmarks.learning PREFIX WAY... [--rows N] [--model NAME] [--seconds N]

Every reply is kept in `--cache`, so a run that is stopped, or given more `--rows`, goes on where
it was. The ways are `plain`, `examples`, `precision` (for labels), and DSPy's `dspy-knn`,
`dspy-labeled` and `dspy-bootstrap`. All are scored by Quoth's scorer, on one seeded order of the
test file, and each is compared with the first way. A run that ends early reports the rows it has.
With `--model none`, a stand-in repeats what the examples suggest.
"""

import argparse
import json
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from random import Random

from quoth import Examples, Usage, evaluate
from quoth.memory import LocalEmbedder
from quoth.providers import OllamaAPI
from quoth.testing import ScriptedProvider

from .labelled import FIELD_TASK, LABEL_TASK, function_for, read_set
from .learning_desk import repeat_last
from .peers import environments

DSPY_PROGRAM = Path(__file__).with_name("learning_dspy.py")
OUTPUT_TOKENS = 300


def with_quoth(way, train, cases, options):
    model = OllamaAPI(
        options.model,
        base_url=options.url,
        temperature=0,
        context_window=8192,
        max_output_tokens=OUTPUT_TOKENS,
        timeout=900,
        options={"num_thread": options.threads},
    )
    if options.model == "none":
        model = ScriptedProvider(repeat_last, structured="native")
    function, db = function_for(train, quoted=way != "plain"), options.cache / "learning.db"
    name = f"{Path(options.prefix).name}-{len(train)}"
    with model, Examples(db, name, limit=options.demos) as examples:
        if way != "plain":
            examples.add_many(train)
            precision = 0.95 if way == "precision" else None
            function = function.with_options(examples=examples, precision=precision)
        results, deadline = [], time.time() + options.seconds
        for case in cases:
            report = evaluate(
                function, [case], provider=model, database=db, name=way, progress=False
            )
            results += report.results
            if time.time() > deadline:
                break
    return replace(report, results=tuple(results))


def vectors_of(texts, cache):
    file = cache / "vectors.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    if new := [text for text in texts if text not in known]:
        known |= zip(new, LocalEmbedder().embed_many(new), strict=True)
        file.write_text(json.dumps(known))
    return {text: known[text] for text in texts}


def with_dspy(way, train, cases, options):
    job = {
        "way": way.removeprefix("dspy-"),
        "task": LABEL_TASK if isinstance(train[0]["expected"], str) else FIELD_TASK,
        "train": train,
        "texts": [case["text"] for case in cases],
        "vectors": vectors_of([case["text"] for case in train + cases], options.cache),
        "output_tokens": OUTPUT_TOKENS,
        "cache": str(options.cache / "dspy"),
    }
    job |= {
        name: getattr(options, name) for name in ("model", "url", "threads", "demos", "seconds")
    }
    variables = {name: os.environ[name] for name in environments.INHERITED if name in os.environ}
    printed = subprocess.run(
        [options.dspy_python or environments.python("dspy"), DSPY_PROGRAM],
        input=json.dumps(job),
        stdout=subprocess.PIPE,
        text=True,
        env=variables | environments.NO_TELEMETRY,
        check=True,
    )
    rows = [json.loads(line) for line in printed.stdout.splitlines() if line.startswith("{")]
    answers, kind = iter(rows), function_for(train, quoted=False)._prompt_runner.options.output_type

    def answer(text: str) -> kind:
        row = next(answers)
        if "error" in row:
            raise ValueError(row["error"])
        return row["output"]

    report = evaluate(answer, cases[: len(rows)], name=way, concurrency=1, progress=False)
    paired = zip(report.results, rows, strict=True)
    return replace(
        report, results=tuple(replace(r, usage=Usage(*row["usage"])) for r, row in paired)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("ways", nargs="+")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--tune", action="store_true", help="Use only the training file.")
    parser.add_argument("--model", default="smollm2:360m")
    parser.add_argument("--url", default="http://127.0.0.1:11434")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--demos", type=int, default=10, help="The most examples to show.")
    parser.add_argument("--seconds", type=float, default=1e9, help="The time for each way.")
    parser.add_argument("--cache", type=Path, default=environments.CACHE / "learning")
    parser.add_argument("--dspy-python", help="An interpreter that has DSPy already.")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    train, cases = read_set(options.prefix, options.tune)
    Random(0).shuffle(cases)
    reports = []
    for way in options.ways:
        run = with_dspy if way.startswith("dspy-") else with_quoth
        reports.append(report := run(way, train, cases[: options.rows], options))
        rows, errors = len(report.results), sum(bool(result.error) for result in report.results)
        print(report if options.verbose else repr(report))
        print(f"  {report.usage.total_tokens / rows:.0f} tokens a row, {errors} errors")
        if own := tuple(result for result in report.results if result.answered_by == "examples"):
            print(f"  {replace(report, name='with no model', results=own)!r}")
        if report is not reports[0]:
            print(f"  {report.compare(reports[0])!r}", flush=True)


if __name__ == "__main__":
    main()
