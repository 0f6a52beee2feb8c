"""The state of a stage's process that outlives each leader task."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from functools import partial

from streamminer_consumers.kafka.settings import ClientSettings
from streamminer_consumers.kafka.stage.runtime import LocalRuntime, Runtime
from streamminer_consumers.monitoring import Health, Metrics
from streamminer_consumers.notifications import create_targets
from streamminer_consumers.options.config import Config
from streamminer_consumers.options.kafka import KafkaOptions, StageOptions
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.sinks import Sink


class StageInstance:
    """The validated options of one process, and the objects that its leader tasks share."""

    def __init__(self, config: Config) -> None:
        self.config, self.options = config, config[StageOptions]
        self.names = self.options.resolve_names(config[KafkaOptions].topic)
        self.instance_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self.settings = ClientSettings(config[KafkaOptions])
        self.create_runtime: Callable[[], Runtime] = partial(LocalRuntime, config)
        self.health = Health()
        self.targets = create_targets(config[NotificationOptions])
        self.metrics = Metrics(self.health, [target.name for target in self.targets])
        self.sinks: Sequence[Sink] = ()
        self.stop_event = threading.Event()
        self.must_reset = self.options.reset
