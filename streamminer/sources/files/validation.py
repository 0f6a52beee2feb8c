"""Detecting inputs that yield no usable records, and explaining why."""

import logging
from collections import Counter
from collections.abc import Iterator

from streamminer.core import EventBatch, Rejection
from streamminer.errors import InputError
from streamminer.sources.files.opening import InputFile
from streamminer.sources.formats.assembly import EventAssembler, MissingFieldReason, RoundedIdReason
from streamminer.sources.formats.layout import RecordLayout
from streamminer.sources.formats.times import resembles_spreadsheet_days

NO_RECORDS = "there are no records"

_MAX_LEADING_REJECTIONS = 50_000
"""An input is refused if this many records at its start are all rejected."""

_log = logging.getLogger("streamminer")


class InputValidator:
    """Checks the decoded batches of all the files of one stream."""

    def __init__(self, layout: RecordLayout, *, is_live: bool) -> None:
        self.assembler, self._is_live = EventAssembler(layout), is_live
        self._used_count, self._filtered = 0, Counter[str]()
        self._field_names: dict[str, None] = {}
        self._has_warned = False
        self._deferred_error: str | None = None
        self._sample_rejection: Rejection | None = None

    def validate_batches(
        self, file: InputFile, source: Iterator[EventBatch]
    ) -> Iterator[EventBatch]:
        """Yield `source`, the batches of `file`. Raise `InputError` if all records are rejected.

        Leading rejections are withheld until a record is usable, so that an unusable file gives one
        error instead of one per line. A file whose only record is truncated may still be being
        written, so that is an error only if no other file is usable.
        """
        batches = map(self._count_batch, source)
        pending: list[EventBatch] = []
        rejected: list[Rejection] = []
        for batch in batches:
            if len(batch.events) or set(batch.filtered) - {"blank"}:
                self._check_start(file, batch)
                yield from [*pending, batch]
                yield from batches
                return
            rejected += batch.rejected
            if len(rejected) >= _MAX_LEADING_REJECTIONS:
                break
            if self._is_live or not batch.rejected:
                self._check_start(file, batch)
                yield batch
            else:
                pending.append(batch)
        if len(rejected) == 1 and rejected[0].offset == file.unterminated_line:
            self._deferred_error = self._explain_rejections(file, rejected)
            yield from pending
        elif rejected:
            raise InputError(self._explain_rejections(file, rejected))

    def find_stream_error(self) -> str | None:
        """Return why the stream had no usable record, or None if it had one."""
        missing_field = self.assembler.describe_missing_field(self._field_names, is_final=True)
        del self._filtered["blank"]
        if self._used_count:
            if missing_field and not self._has_warned:
                _log.warning("In all the records, %s", missing_field)
            return None
        causes = ", ".join(
            f"{count:,} {cause.replace('_', ' ')}" for cause, count in self._filtered.items()
        )
        if self._deferred_error and not causes:
            return self._deferred_error
        if causes and (rejection := self._sample_rejection):
            return missing_field or (
                f"no record is usable, apart from the filtered ones ({causes}). "
                f"Line {rejection.offset}: {rejection.reason}"
            )
        return missing_field or (
            f"no record is left after filtering ({causes})" if causes else NO_RECORDS
        )

    def _count_batch(self, batch: EventBatch) -> EventBatch:
        for rejection in () if self._is_live else batch.rejected:
            if isinstance(rejection.reason, RoundedIdReason):  # The other IDs are suspect too.
                raise InputError(f"line {rejection.offset}: {rejection.reason}")
        self._sample_rejection = batch.rejected[0] if batch.rejected else self._sample_rejection
        self._used_count += len(batch.events)
        self._filtered += batch.filtered
        return batch

    def _check_start(self, file: InputFile, batch: EventBatch) -> None:
        assembler, options = self.assembler, self.assembler.layout.options
        if (
            assembler.unseen_fields
            and not self._has_warned
            and (len(batch.events) or batch.rejected or batch.filtered)
        ):
            self._field_names |= dict.fromkeys(file.get_field_names())
            if missing_field := assembler.describe_missing_field(self._field_names, is_final=False):
                if not self._is_live:
                    raise InputError(missing_field)
                _log.warning("In the records so far, %s", missing_field)
                self._has_warned = True
        is_time_format_inferred = (
            assembler.layout.time and not options.time_format and not self._is_live
        )
        if (
            is_time_format_inferred
            and self._used_count == len(batch.events)
            and resembles_spreadsheet_days(batch.events["time"])
        ):
            raise InputError(
                "the times may be a spreadsheet's day numbers, or seconds on 1 January 1970: "
                "give --time-format spreadsheet or --time-format epoch"
            )

    def _explain_rejections(self, file: InputFile, rejected: list[Rejection]) -> str:
        reason_type, _ = Counter(type(rejection.reason) for rejection in rejected).most_common(1)[0]
        first = next(rejection for rejection in rejected if type(rejection.reason) is reason_type)
        missing_field = self.assembler.describe_missing_field(file.get_field_names(), is_final=True)
        if missing_field and reason_type is MissingFieldReason:
            return missing_field
        return f"no record is usable. Line {first.offset}: {first.reason}"
