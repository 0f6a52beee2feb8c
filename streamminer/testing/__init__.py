"""Replaying logs in tests, with assertions that state why they fail."""

from streamminer.testing.replay_result import Replay
from streamminer.testing.runner import replay

__all__ = ["Replay", "replay"]
