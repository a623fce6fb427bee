import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from glmt_lobes.data.toy import make_toy_corpus

# Tests run side by side, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test writes to the user's own feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    make_toy_corpus(folder, scale=0.15)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems():
    """Hypothesis reads every module's `__file__`, at which SpeechBrain's aliases import absent packages."""
    for name, module in list(sys.modules.items()):
        if type(module).__name__ == "DeprecatedModuleRedirect":
            del sys.modules[name]


pytest_runtest_setup = pytest_collection_modifyitems


@pytest.fixture
def browse():
    """Opens a page from disk in headless Chromium. A script's error or a network request fails."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def browse(path):
            tab = browser.new_page()
            tab.on("pageerror", faults.append)
            tab.on(
                "request",
                lambda request: request.url.startswith(("file:", "data:")) or faults.append(request),
            )
            tab.goto(path.absolute().as_uri())
            return tab

        yield browse
    assert not faults
