import shutil

import pytest

from tests.release.surface import RELEASE


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the release's files, as the working folder."""
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "stored"))
    return tmp_path / "stored"
