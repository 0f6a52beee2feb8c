"""Starting a live stage from the state directory of a replay."""

from contextlib import closing

from streamminer.core.state import unpack_json
from streamminer.errors import OptionError, StateError
from streamminer.pipeline import Pipeline
from streamminer_consumers.resume.directory import StateDirectory


def load_initial_state(path: str, pipeline: Pipeline, start: str | None) -> dict[str, bytes]:
    """Restore the new `pipeline` from the directory `path`, and return the restored records.

    `start` is the stage's explicit `start` option. Raises `StateError` or `OptionError` if the
    stage could not continue from this state without a gap or a double count.
    """
    with closing(StateDirectory(path, is_writer=False)) as directory:
        records, entries = directory.read_state()
    with directory.translate_errors():
        summary = unpack_json(entries.get("summary", b"{}"))
        if not summary.get("complete"):
            raise StateError("its last replay did not finish: repeat that replay first")
        if summary["has_sessions"] and not summary["has_times"]:
            raise StateError("its sessions have no times: repeat the replay with --time")
        if not summary["has_times"] and start is None:
            raise OptionError(
                f"the records in initial_state {path} have no times, so an overlap with the topic "
                "cannot be detected: give --start, at the first record that the replay lacks"
            )
        pipeline.resume_state(records)
    return records
