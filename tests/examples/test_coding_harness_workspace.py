"""The coding harness's file tools, and its diff."""

import pytest

from examples.coding_harness import workspace as module
from examples.coding_harness.diff import diff
from examples.coding_harness.workspace import MAX_BYTES, PAGE, Workspace, WorkspaceError


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def secret(tmp_path, root):
    """A file beside the workspace, in a folder whose name begins like it, and links to both."""
    secret = tmp_path / "project-private/secret.txt"
    secret.parent.mkdir()
    secret.write_text("hunter2")
    (root / ".env").write_text("hunter2")
    links = {
        "file": secret,
        "folder": secret.parent,
        "dangling": secret.with_name("new.txt"),
        "loop": "loop",
        "alias": ".env",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    return secret


@pytest.mark.parametrize(
    "path",
    [
        "../project-private/secret.txt",
        "{secret}",
        "file",
        "folder/secret.txt",
        "folder/new/new.txt",
        "dangling",
        "loop",
        "loop/../file",
        "loop/../folder/secret.txt",
        ".env",
        "alias",
        ".git/hooks/pre-commit",
    ],
)
def test_no_tool_reaches_outside_or_hidden_files(root, secret, path):
    workspace, path = Workspace(root), path.format(secret=secret)
    for tool, arguments in [
        (workspace.list_files, ()),
        (workspace.read_file, ()),
        (workspace.write_file, ("x",)),
        (workspace.edit_file, ("hunter2", "x")),
    ]:
        with pytest.raises(WorkspaceError, match="outside|hidden|loop of links"):
            tool(path, *arguments)
    assert workspace.search("hunter2") == "No matches."
    assert list(secret.parent.iterdir()) == [secret]
    assert secret.read_text() == (root / ".env").read_text() == "hunter2"


def test_a_write_does_not_follow_a_hard_link(root, secret):
    (root / "twin").hardlink_to(secret)
    Workspace(root).write_file("twin", "x")
    assert (secret.read_text(), (root / "twin").read_text()) == ("hunter2", "x")


def test_links_inside_work_and_modes_are_kept(tmp_path, root):
    (root / "run.sh").write_text("echo a")
    (root / "run.sh").chmod(0o755)
    (root / "start").symlink_to("run.sh")
    (tmp_path / "way-in").symlink_to(root)
    Workspace(tmp_path / "way-in").edit_file("start", "a", r"\1")
    assert (root / "start").is_symlink()
    assert (root / "run.sh").read_text() == r"echo \1"
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o755


def test_listing_and_searching(root):
    workspace = Workspace(root)
    workspace.write_file("src/a.py", "one\n  f(x\n")
    workspace.write_file("node_modules/b.js", "f(x")
    (root / "logo.png").write_bytes(b"\x89f(x")
    assert workspace.list_files() == "logo.png\nsrc/a.py"
    assert workspace.search("f(x") == "src/a.py:2: f(x"
    with pytest.raises(WorkspaceError, match="not UTF-8"):
        workspace.read_file("logo.png")


def test_a_bom_and_crlf_are_unseen_and_kept(root):
    file, workspace = root / "a.py", Workspace(root)
    file.write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    assert workspace.read_file("a.py") == "a\nb\n"
    workspace.edit_file("a.py", "a\nb", "c\nd")
    assert file.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\n"
    workspace.write_file("a.py", "e\n")
    assert file.read_bytes() == b"\xef\xbb\xbfe\r\n"


@pytest.mark.parametrize("old", ["a", "z", "", "\ufeff"])
def test_an_edit_needs_exactly_one_match(root, old):
    (root / "a.py").write_text("a a")
    with pytest.raises(WorkspaceError, match="quote text it has once"):
        Workspace(root).edit_file("a.py", old, "b")
    assert (root / "a.py").read_text() == "a a"


def test_a_long_file_is_read_in_pages_that_lose_nothing(root):
    text = "".join(f"line {number}\n" for number in range(PAGE // 7))
    (root / "a.txt").write_text(text)
    first, _, following = (
        Workspace(root).read_file("a.txt").partition("[Cut here. Go on with line=")
    )
    assert first + Workspace(root).read_file("a.txt", int(following[:-2])) == text


def test_limits(root, monkeypatch):
    workspace = Workspace(root)
    (root / "big").write_bytes(b"x" * (MAX_BYTES + 1))
    with pytest.raises(WorkspaceError, match="the limit is 200,000"):
        workspace.read_file("big")
    with pytest.raises(WorkspaceError, match="the limit is 200,000"):
        workspace.write_file("new", "é" * MAX_BYTES)
    monkeypatch.setattr(module, "MAX_FILES", 1)
    workspace.write_file("second", "")
    with pytest.raises(WorkspaceError, match="over 1 files"):
        workspace.snapshot()


def test_the_diff_shows_files_that_came_changed_and_went():
    before = {"gone": "x\n", "kept": "a\n", "same": "s"}
    after = {"empty": "", "kept": "b", "same": "s"}
    assert diff(before, after).split("\n") == [
        *["--- /dev/null", "+++ b/empty"],
        *["--- a/gone", "+++ /dev/null", "@@ -1 +0,0 @@", "-x"],
        *["--- a/kept", "+++ b/kept", "@@ -1 +1 @@", "-a", "+b"],
    ]
