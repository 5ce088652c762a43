import os

import httpx
import pytest
from hypothesis import settings

from deadpan import Classifier
from loadtests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("DEADPAN_")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def classifier():
    return Classifier()


@pytest.fixture(scope="session")
def server():
    with servers.deadpan() as running:
        yield running


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, timeout=60) as opened:
        yield opened


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A two-layer RoBERTa classifier with random weights and an ordinary softmax head."""
    from tests.tiny import save_tiny

    return save_tiny(tmp_path_factory.mktemp("tiny"), id2label={0: "sincere", 1: "sarcastic"})
