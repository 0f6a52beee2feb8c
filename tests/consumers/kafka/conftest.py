import itertools

import pytest

from streamminer_consumers.cli import main
from tests.consumers.kafka.brokers import EXTERNAL, Broker, LocalBroker
from tests.consumers.kafka.stages import Stage, write_log


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The cluster in `STREAMMINER_TEST_BROKERS`, or a broker for this process."""
    if EXTERNAL:
        yield Broker(EXTERNAL)
        return
    local_broker = LocalBroker(tmp_path_factory.mktemp("broker"))
    yield local_broker
    local_broker.kill()


@pytest.fixture
def own_broker(tmp_path):
    """A broker that the test may kill."""
    local_broker = LocalBroker(tmp_path / "broker")
    yield local_broker
    local_broker.kill()


@pytest.fixture
def new_stage(broker, tmp_path):
    """A function that creates a `Stage` with a new input topic."""
    stages = []

    def create_stage(options, partitions=1, broker=broker):
        stages.append(Stage(broker, tmp_path, options, partitions))
        return stages[-1]

    yield create_stage
    for stage in stages:
        stage.close()


@pytest.fixture
def replay(tmp_path, capfd):
    """A function that returns the output lines of `replay` for a list of records or a file."""
    file_numbers = itertools.count()

    def run_replay(records, options):
        if not isinstance(records, str):
            records = write_log(tmp_path / f"{next(file_numbers)}.jsonl", records)
        capfd.readouterr()
        assert main(["replay", records, *options]) == 0
        return capfd.readouterr().out.splitlines()

    return run_replay


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def client(request):
    return request.param
