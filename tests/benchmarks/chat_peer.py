"""Prints the requests that sallm-agent makes in each turn of the script on stdin, as JSON.

chat_reading.py runs it with a Python that has sallm-agent. No server is called.
"""

import json
import os
import sys
import tempfile
import zlib
from pathlib import Path


class WordEmbedder:
    """The peer recalls four passages whatever the vectors are, so these need not be good ones."""

    dimensions = 1024

    def embed(self, text):
        vector = [0.0] * self.dimensions
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vector


def main():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm

    turns = []

    def completion(messages, **_):
        turns[-1].append([[message["role"], message["content"]] for message in messages])
        text = reply
        if '"retrieval_query"' in messages[0]["content"]:
            text = json.dumps({"goal": "chat", "action": "keep", "retrieval_query": asked})
        elif '"source_message_ids"' in messages[0]["content"]:
            text = '{"facts": []}'
        return litellm.ModelResponse(choices=[{"message": {"role": "assistant", "content": text}}])

    litellm.completion = completion
    from sallm import Agent

    with tempfile.TemporaryDirectory() as folder:
        agent = Agent(state_path=Path(folder, "state.db"), embedder=WordEmbedder())
        for asked, reply in json.load(sys.stdin):  # noqa: B007
            turns.append([])
            agent.ask(asked)
    json.dump(turns, sys.stdout)


if __name__ == "__main__":
    main()
