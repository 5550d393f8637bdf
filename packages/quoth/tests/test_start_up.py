"""Start-up is kept short by what it imports, which unlike its time is the same on every run."""

import subprocess
import sys

DEFINE = """
import quoth
@quoth.prompt
def ask() -> int: "Hi"
"""


def imported_by(program):
    """The modules that a program adds to those of a Python that has only started."""
    lines = ["import sys", "before = {*sys.modules}", program, "print(*{*sys.modules} - before)"]
    output = subprocess.check_output([sys.executable, "-c", "\n".join(lines)], text=True)
    return set(output.splitlines()[-1].split())


def outside_python(modules):
    return {name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names}


def test_import_quoth_loads_no_other_package():
    assert outside_python(imported_by("import quoth")) == {"quoth", "quoth._extras", "quoth._lazy"}


def test_the_list_of_commands_loads_no_other_package():
    loaded = imported_by("from quoth.cli.main import main\nassert main(['--help']) == 0")
    assert loaded - imported_by("import quoth") == {"quoth.cli", "quoth.cli.main"}


def test_defining_a_prompt_loads_only_core():
    loaded = imported_by(DEFINE)
    ours = {name for name in loaded if name.startswith("quoth")}
    assert {name.partition(".")[0] for name in ours} == {"quoth", "quoth_core"}
    assert len(ours) <= 80, "Import the new module where it is used, or raise this number."
    own = loaded - imported_by("import pydantic_core")  # One release of it loads asyncio.
    assert not own & {"asyncio", "concurrent.futures", "sqlite3", "ssl"}


def test_a_provider_loads_no_other_provider():
    loaded = imported_by("from quoth.providers import OpenAIAPI")
    others = ("anthropic", "batches", "embedders", "litellm", "local", "ollama")
    assert "quoth_providers_api.openai" in loaded
    assert loaded.isdisjoint(f"quoth_providers_api.{name}" for name in others)


def test_making_providers_and_sessions_loads_nothing_heavy():
    loaded = imported_by(
        f"{DEFINE}"
        "from quoth import Session, tool\n"
        "from quoth.providers import AnthropicAPI, CodexCLI, LiteLLMAPI, LocalModel, OpenAIAPI\n"
        "OpenAIAPI('m'), AnthropicAPI('m'), LiteLLMAPI('m'), LocalModel(), CodexCLI()"
    )
    heavy = "openai anthropic litellm mistralrs httpx httpx2 mcp peewee lancedb typer rich"
    assert loaded.isdisjoint([*heavy.split(), "genai_prices"])
