import pytest

from shellgames.backends import retries
from tests.support.models import echo
from tests.support.scripted import ScriptedEndpoint


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(retries, "PAUSES_SECONDS", (0.01, 0.01))
    with ScriptedEndpoint(echo) as endpoint:
        yield endpoint
