import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / ".ci/changed"


@pytest.mark.skipif(sys.platform == "win32", reason="it is a shell script")
def test_a_package_is_listed_until_its_version_is_raised(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    def commit(path, text):
        file = tmp_path / "packages" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        run("git", "add", ".")
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", ".")
        return run(".ci/changed")

    run("git", "init", "--quiet")
    (tmp_path / ".ci").mkdir()
    shutil.copy(SCRIPT, tmp_path / ".ci")
    commit("b/pyproject.toml", 'version = "2.0"\n')
    assert commit("a/pyproject.toml", 'version = "1.0"\n') == ""
    assert commit("a/tests/test_x.py", "") == ""
    assert commit("a/src/x.py", "") == "a has changed since 1.0: 1 file(s)\n"
    assert commit("a/pyproject.toml", 'version = "1.1"\n') == ""
