"""Questions to a memory for which a later release's search chooses other lines than 0.1's did.

Run as a script under a release, it writes a recording into the given folder.
"""

import sys
from pathlib import Path

from quoth import Memory, Session
from quoth.testing import RecordedProvider, ScriptedProvider

SAID = [
    ("Ada", 'The door code is 4417, and the note is in "C:\\new\\notes".'),
    ("Ben", "I will be late."),
    ("Ada", "We painted the door green."),
    ("Ben", "My sister moved to Graz."),
    ("Ada", "The kettle is broken."),
    ("Ben", "I flew to Oslo yesterday."),
    ("Ada", "Then take the train."),
]
ANSWERS = {
    "What is the door code?": "4417.",
    "Where does Ben's sister live?": "In Graz.",
    "What happened on 2024-05-14?": "A flight.",
    "What did Ada say about the kettle?": "It is broken.",
}


def ask(model, questions, said=SAID):
    with Memory(embedder=False) as memory:
        for day, (speaker, text) in enumerate(said, 10):
            memory.add(text, session_id="home", speaker=speaker, at=f"2024-05-{day}")
        remembering = memory.wrap(model, remember=False)
        return [Session(provider=remembering).run(question) for question in questions]


if __name__ == "__main__":
    model = ScriptedProvider(list(ANSWERS.values()))
    ask(RecordedProvider(Path(sys.argv[1], "recording.json"), model), ANSWERS)
