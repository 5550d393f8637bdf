import os
import re
import sys
import threading

import pytest

from examples.batch_extract import Row, extract_all
from quoth import CredentialsError, PromptTooLongError, Reply, Usage
from quoth.testing import ScriptedProvider

NUMBERS = [f"N-{number:02}" for number in range(12)]


def number_in(request):
    return re.search(r"Invoice (\S+)", request.messages[0].text)[1]


def reader(request, number=None):
    number = number_in(request) if number is None else number
    text = f'"vendor": "V", "number": "{number}", "issued": "2025-01-02", "total": 1'
    return Reply(f'{{{text}, "currency": "EUR"}}', usage=Usage(90, 10))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number in NUMBERS:
        (tmp_path / f"in/{number}.txt").write_text(f"Invoice {number}\nfrom V\n")
    return tmp_path / "in"


@pytest.fixture
def batch(example, folder, tmp_path):
    def run(*options, model=reader):
        out = tmp_path / "out.jsonl"
        ran = example("batch_extract", folder, "--out", out, *options, model=model)
        lines = out.read_text("utf-8").splitlines() if out.exists() else []
        ran.written = [Row.model_validate_json(line).invoice.number for line in lines]
        ran.paid = sorted(map(number_in, ran.asked))
        return ran

    return run


def test_killed_half_way_it_pays_only_for_the_rest(
    batch, folder, launch, eventually, model_server, tmp_path
):
    held, killed = [], threading.Event()

    def stalling(request):
        if number_in(request) in NUMBERS[:6]:
            return reader(request)
        held.append(request)
        killed.wait(60)
        return Reply()

    model_server.script = stalling
    options = [*model_server.options, "--concurrency", 3]
    process = launch("batch_extract", folder, "--out", tmp_path / "out.jsonl", *options)
    eventually(lambda: len(held) == 3)  # All three threads are past the first six documents.
    process.kill()
    process.wait()
    killed.set()
    assert not (tmp_path / "out.jsonl").exists()

    paid = []
    model_server.script = lambda request: paid.append(number_in(request)) or reader(request)
    run = batch(*options, model=None)
    assert (run.status, run.written, sorted(paid)) == (0, NUMBERS, NUMBERS[6:])
    assert "12/12 done" in run.err and "Model calls: 6. Tokens: 60." in run.out


def test_the_token_limit_stops_it_and_the_next_run_goes_on(batch):
    options = ("--token-limit", 700, "--concurrency", 1)
    first = batch(*options)
    assert (first.status, first.written, first.paid) == (1, NUMBERS[:7], NUMBERS[:7])
    assert "left 5 to do" in first.err
    second = batch(*options)
    assert (second.status, second.written, second.paid) == (0, NUMBERS, NUMBERS[7:])


def test_only_new_and_edited_documents_are_sent(batch, folder):
    batch()
    (folder / "old").mkdir()
    (folder / "N-00.txt").rename(folder / "old/first.TXT")
    (folder / "N-01.txt").write_text("Invoice N-01\nfrom V\n\n", "utf-8-sig", newline="\r\n")
    (folder / "N-02.txt").write_text("Invoice N-20")
    (folder / "N-03.txt").unlink()
    (folder / "new.md").write_text("Invoice N-21")
    (folder / "scan.pdf").write_bytes(b"%PDF\xff")
    (folder / "._N-04.txt").write_bytes(b"\xff")
    run = batch()
    assert run.paid == ["N-20", "N-21"]
    assert sorted(run.written) == ["N-00", "N-01", *NUMBERS[4:], "N-20", "N-21"]
    assert run.err.count("Skipped") == 1 and "Skipped scan.pdf" in run.err


def test_another_model_does_not_get_the_first_ones_results(tmp_path):
    for model, calls in [("small", 1), ("large", 1), ("small", 0)]:
        provider = ScriptedProvider(reader)
        provider.model = model
        assert extract_all({"a": "Invoice 1"}, provider, tmp_path / "db").rows
        assert len(provider.requests) == calls


@pytest.mark.parametrize(
    "failure", ["No idea.", Reply("{", finish="truncated"), PromptTooLongError("Too long.")]
)
def test_a_failed_document_is_named_and_asked_again(batch, failure):
    first = batch(
        model=lambda request: failure if number_in(request) == "N-00" else reader(request)
    )
    assert (first.status, first.written) == (3, NUMBERS[1:])
    assert "N-00.txt: " in first.err
    second = batch()
    assert (second.status, second.written, second.paid) == (0, NUMBERS, ["N-00"])


@pytest.mark.parametrize("number", ["X-1", "", " "])
def test_an_invented_invoice_is_left_out(batch, number):
    run = batch(model=lambda request: reader(request, number))
    assert (run.status, run.written) == (3, [])
    assert "is not in the document" in run.err


def test_a_number_may_have_another_kind_of_space(tmp_path):
    provider = ScriptedProvider(lambda request: reader(request, "RE 7"))
    assert extract_all({"a": "Invoice RE\N{NO-BREAK SPACE}7"}, provider, tmp_path / "db").rows


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name")
def test_a_file_name_in_another_encoding(batch, folder):
    (folder / "N-11.txt").rename(folder / os.fsdecode(b"caf\xe9.txt"))
    assert batch().written == NUMBERS


def test_a_bad_key_stops_it_and_leaves_the_output_alone(batch, folder):
    batch()
    for number in range(40):
        (folder / f"more-{number}.txt").write_text(f"Invoice M-{number}")
    run = batch("--concurrency", 1, model=lambda _: CredentialsError("Wrong key."))
    assert (run.status, run.written) == (1, NUMBERS)
    assert 0 < len(run.asked) < 10


def test_all_bad_files_are_named_before_anything_is_paid(batch, folder):
    (folder / "blank.txt").write_text("\n")
    (folder / "latin.txt").write_text("Café", "cp1252")
    (folder / "large.txt").write_text("x" * 100_001)
    run = batch()
    assert (run.status, run.asked) == (1, [])
    for words in ("blank.txt is empty", "latin.txt is not UTF-8", "large.txt has more than"):
        assert words in run.err


def test_a_missing_folder_is_named(example):
    run = example("batch_extract", "nowhere", model=reader)
    assert run.status == 1 and "nowhere is not a folder" in run.err
