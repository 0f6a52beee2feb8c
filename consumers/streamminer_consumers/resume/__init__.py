"""Resumable replay: a state directory, the record of consumed inputs, and periodic commits."""

from streamminer_consumers.resume.initial_state import load_initial_state
from streamminer_consumers.resume.replay_state import ReplayState, open_replay_state

__all__ = ["ReplayState", "load_initial_state", "open_replay_state"]
