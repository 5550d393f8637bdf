import io
import json
from dataclasses import replace

import pytest

from quoth_core import QuothError
from quoth_core.testing import ScriptedProvider


def exported(memory):
    memory.export(file := io.StringIO())
    return file.getvalue()


def test_export_then_import_loses_nothing(memory, opened, tmp_path, reply):
    memory.add("I live in Porto.", "a", speaker="Ana", at="2020-01-01T10:00:00.123456-03:30")
    memory.add("I moved to Graz.", "b", speaker="Ana")
    facts = [("live in Porto", "Lives in Porto", "home"), ("to Graz", "Lives in Graz", "home")]
    memory.extract(ScriptedProvider([reply(*facts)]))
    for text in ("same", "same", "", "NUL\x00 \ud800 \u2028 猫\r\n"):
        memory.add(text, at=0)
    file, copy = tmp_path / "out.jsonl", opened(scope="other")
    assert memory.export(file) == copy.import_file(file) == 6
    assert memory.import_file(file) == copy.import_file(file) == 0
    assert copy.messages() == memory.messages()
    assert copy.facts(history=True) == memory.facts(history=True)
    assert exported(copy) == exported(memory)
    assert copy.stats() == memory.stats() | {"scope": "other"}


def test_a_file_that_has_grown_adds_only_what_is_new(memory, tmp_path):
    file, seen = tmp_path / "chat.jsonl", []
    file.write_text('{"text": "yes"}\n' * 2)
    assert memory.import_file(file, progress=lambda *numbers: seen.append(numbers)) == 2
    file.write_text('{"text": "yes"}\n' * 3)
    assert (memory.import_file(file), seen) == (1, [(2, 2)])


def test_the_time_zero_is_a_time(opened, tmp_path):
    (file := tmp_path / "chat.jsonl").write_text('{"text": "a", "at": 0}\n{"text": "b", "at": ""}')
    memory = opened()
    memory.import_file(file)
    assert [message.at.year == 1970 for message in memory.messages()] == [True, False]


def test_jsonl_as_people_save_it(opened, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Hi", "role": "assistant", "session_id": "7"}')
    line = '{"Content": "Hi", "ROLE": "AI", "session": 7, "speaker": null, "other": 1}'
    (tmp_path / "b.JSONL").write_bytes(f"\ufeff\r\n{line}  \r\n\r\n".encode())
    memory = opened()
    assert [memory.import_file(tmp_path / name) for name in ("a.jsonl", "b.JSONL")] == [1, 0]


@pytest.mark.parametrize(
    "line",
    [
        "{broken",
        "[1]",
        "[" * 100_000,
        '{"role": "user"}',
        '{"text": 5}',
        '{"text": "x", "role": "boss"}',
        '{"text": "x", "at": "01/02/2024"}',
        '{"text": "x", "at": [1]}',
        '{"text": "x", "quoth_format": 2}',
        '{"text": "x", "quoth_format": 1}',
        '{"text": "x", "quoth_format": 1, "key": "", "extracted": true, "facts": []}',
        json.dumps(
            {"text": "x", "quoth_format": 1, "key": "k", "extracted": True}
            | {"facts": [{"topic": "t", "text": "f", "quote": "absent"}]}
        ),
    ],
    ids=range(12),
)
def test_a_bad_line_is_reported_by_number_and_nothing_is_added(opened, tmp_path, line):
    (file := tmp_path / "chat.jsonl").write_text(f'{{"text": "fine"}}\n\n{line}\n')
    memory = opened()
    with pytest.raises(QuothError, match="line 3: "):
        memory.import_file(file)
    assert memory.messages() == []


@pytest.mark.parametrize("name", ["chat.jsonl", "notes.md"])
def test_another_encoding_is_named(opened, tmp_path, name):
    (tmp_path / name).write_text('{"text": "é"}', "utf-16")
    with pytest.raises(QuothError, match="UTF-8"):
        opened().import_file(tmp_path / name)


def test_markdown_is_added_by_paragraph(opened, tmp_path):
    text = "# Keys\n\nUnder the mat.\nOr the pot.\n\n  Wifi: heron7\n"
    (file := tmp_path / "notes.md").write_text(text)
    memory = opened()
    assert memory.import_file(file) == 2
    first, second = memory.messages()
    assert first == replace(first, session_id="notes.md", role="document")
    assert (first.text, second.text) == ("# Keys\n\nUnder the mat.\nOr the pot.", "  Wifi: heron7")
    file.write_bytes(f"\ufeff{text}\nNew.".replace("\n", " \r\n").encode())
    assert memory.import_file(file) == 1
