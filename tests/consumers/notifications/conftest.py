from contextlib import closing

import pytest

from tests.consumers.kafka.conftest import broker, new_stage  # noqa: F401
from tests.consumers.notifications.support import MockWebhook


@pytest.fixture
def webhook():
    with closing(MockWebhook()) as mock:
        yield mock
