"""Becomes a coding CLI that can reach only the mock: `launcher.py PROGRAM FOLDER ARGUMENTS...`.

It must be started in a new network namespace. The CLI gets an empty environment, a home under
FOLDER and a dummy key. The mock stays in the CLI's process group, and ends with it.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from coding_cli_mock import listen


def codex(url, arguments):
    provider = f"{{name='mock',base_url='{url}/v1',env_key='MOCK_KEY',wire_api='responses',"
    provider += "request_max_retries=0,stream_max_retries=0}"
    settings = ["-c", "model_provider=mock", "-c", f"model_providers.mock={provider}"]
    return [arguments[0], "--ignore-user-config", *settings, *arguments[1:]], {"MOCK_KEY": "dummy"}


def claude(url, arguments):
    return ["--tools", "", "--bare", *arguments], {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


def opencode(url, arguments):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": {}},
    }
    config = {"provider": {"mock": provider}, "enabled_providers": ["mock"]}
    return arguments, {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
    }


def main(program, folder, *arguments):
    folder = Path(folder)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Refusing to run a coding CLI where there is a network.")
    subprocess.run([folder / "system" / "ip", "link", "set", "lo", "up"], check=True)
    server = listen(folder)
    if os.fork() == 0:
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        server.serve_forever()
    configure = {"codex": codex, "claude": claude, "opencode": opencode}[Path(program).name]
    arguments, env = configure(f"http://127.0.0.1:{server.server_port}", arguments)
    env |= {"HOME": str(folder / "home"), "PATH": str(folder / "system")}
    if "PWD" in os.environ:  # Passed on, because OpenCode trusts it over its real directory.
        env["PWD"] = os.environ["PWD"]
    os.execve(program, [program, *arguments], env)


if __name__ == "__main__":
    main(*sys.argv[1:])
