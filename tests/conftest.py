from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import settings

from tests.harness import Mosquitto, Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def exits():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site(tmp_path, exits):
    return Site(tmp_path, exits)


@pytest.fixture
def new_broker(tmp_path, exits):
    numbers = count()
    return lambda *settings: Mosquitto(tmp_path / f"broker{next(numbers)}", exits, *settings)


@pytest.fixture
def broker(new_broker):
    return new_broker().start()
