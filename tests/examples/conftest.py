import json
import runpy
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from examples import cli
from quoth import Message, Reply, Request
from quoth.testing import ScriptedProvider

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    """Runs an example's command in this process, in an empty folder. `model` is a script."""

    def run(name, *arguments, model=None):
        path = ROOT / "examples" / name
        path = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
        provider, status, message = ScriptedProvider(model or []), 0, ""
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            if model is not None:
                patch.setattr(cli, "load_provider", lambda *_, **__: provider)
                arguments += ("--provider", "mock")
            patch.setattr(sys, "argv", [name, *map(str, arguments)])
            try:
                runpy.run_path(str(path), run_name="__main__")
            except SystemExit as end:
                status, message = (end.code, "") if isinstance(end.code, int) else (1, end.code)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err + message, asked=provider.requests)

    return run


@pytest.fixture
def launch():
    """Starts `python -m examples.NAME`, and kills it at the end of the test."""
    started = []

    def start(name, *arguments):
        command = [sys.executable, "-m", f"examples.{name}", *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def eventually():
    """Waits for a function to give something true, and returns that."""

    def wait(look):
        deadline = time.monotonic() + 60
        while not (found := look()):
            assert time.monotonic() < deadline, "It did not happen."
            time.sleep(0.01)
        return found

    return wait


@pytest.fixture
def model_server():
    """A server for Ollama's API and OpenAI's. Set its `script`; it keeps the `bodies` it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.bodies.append(body)
            content = (body.get("messages") or body["input"])[-1]["content"]
            text = content if isinstance(content, str) else content[0]["text"]
            reply = ScriptedProvider(server.script).turn(Request((Message("user", text),)))
            if reply == Reply():
                return  # The caller has gone.
            answer = {"message": {"content": reply.text}, "done": True, "eval_count": 10}
            if self.path.endswith("/responses"):
                parts = [{"type": "output_text", "text": reply.text}]
                answer = {"output": [{"type": "message", "role": "assistant", "content": parts}]}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.options = ["--provider", "ollama", "--model", "mock", "--api-base", server.url]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
