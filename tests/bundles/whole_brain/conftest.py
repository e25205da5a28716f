import pytest

from tests.phantoms import command
from tests.whole_brains import DEMO


@pytest.fixture(scope="session")
def demo_results(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole_brain_demo")
    assert command("whole-brain", DEMO, "--out", out) == 0
    return out
