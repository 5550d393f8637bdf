"""Settings that make every test run quick. docs/contributing.md describes them."""

import gc
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

LIVE_TESTS = Path(__file__).parent / "tests" / "live"
RAM_DISK = Path("/dev/shm")
PASSED_LIST = os.environ.get("QUOTH_TEST_PASSED_LIST")

# Named here, since pytest would otherwise rewrite every module of each library that has a plugin.
PLUGINS = {
    "pytest_asyncio": "pytest_asyncio.plugin",
    "hypothesis": "_hypothesis_pytestplugin",
    "xdist": "xdist.plugin",
}
pytest_plugins = [plugin for package, plugin in PLUGINS.items() if find_spec(package)]

# Tests start many processes, and without bytecode each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Each worker has one core, and the idle threads of these libraries would spin on the others.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Run the whole suite in parallel. For a named path, workers take too long to start."""
    is_whole_suite = not config.option.file_or_dir and not hasattr(config, "workerinput")
    if config.pluginmanager.hasplugin("xdist.plugin"):
        if is_whole_suite and config.option.numprocesses is None:
            config.option.numprocesses = "auto"
        if config.option.numprocesses and config.option.dist == "no":
            # Neighbouring tests stay on one worker, where they share imports and fixtures.
            config.option.dist = "worksteal"
    return (yield)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Start one more worker than there are cores, since many tests wait for a process."""
    return (yield) + 1


def pytest_configure(config):
    # In memory, a commit waits for no disk. The environments of the install tests would not fit.
    if has_ram_disk() and not os.environ.get("QUOTH_TEST_INSTALLS"):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(RAM_DISK))
    if PASSED_LIST and not hasattr(config, "workerinput"):
        config.pluginmanager.register(PassedList())


def pytest_sessionstart():
    if find_spec("hypothesis"):
        from hypothesis.internal.conjecture import providers

        # It would parse every loaded module for constants to draw. That takes seconds, and gives
        # a seeded test other examples in the whole suite than on its own.
        providers._get_local_constants = lambda: providers._local_constants


def has_ram_disk():
    return (
        os.access(RAM_DISK, os.W_OK)
        and shutil.disk_usage(RAM_DISK).free > 2**30
        and not os.statvfs(RAM_DISK).f_flag & os.ST_NOEXEC
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from scanning the imported modules again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # Tests import large libraries too.
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Have every other worker collect backwards, so that each compiles only half of the modules."""
    report = yield
    if isinstance(collector, pytest.Session | pytest.Directory) and collects_backwards(
        collector.config
    ):
        report.result.reverse()
    return report


def collects_backwards(config):
    return hasattr(config, "workerinput") and config.workerinput["workerid"][-1] in "13579"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Leave out the slow tests unless they are asked for, and those that are listed as passed."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: item.path)  # All workers must have the same order.
    if not (config.option.file_or_dir or os.environ.get("QUOTH_TEST_SLOW")):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip("QUOTH_TEST_SLOW is not set"))
    if PASSED_LIST and Path(PASSED_LIST).exists():
        passed = set(Path(PASSED_LIST).read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


@pytest.fixture(autouse=True, scope="module")
def _no_certificates(request, tmp_path_factory):
    """Spare each HTTP client a tenth of a second of loading them. Only live tests use TLS."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.path.is_relative_to(LIVE_TESTS):
            patch.delenv("SSL_CERT_FILE", raising=False)
            patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("certificates")))
        yield


class PassedList:
    """A plugin that adds the tests which pass to the list, once the whole run has succeeded."""

    def __init__(self):
        self.lines = []

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.lines.append(f"{report.nodeid}\n")

    def pytest_sessionfinish(self, exitstatus):
        if exitstatus == pytest.ExitCode.OK:
            with open(PASSED_LIST, "a", encoding="utf-8") as file:
                file.write("".join(self.lines))
