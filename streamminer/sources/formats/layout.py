"""Resolving the options and their preset into the fields to read."""

from dataclasses import replace

from streamminer.core import StreamProperties
from streamminer.errors import OptionError
from streamminer.options import PipelineOptions, parse_field_condition
from streamminer.sources.formats.event_arrays import EventArray
from streamminer.sources.formats.fields import Field, split_alternatives
from streamminer.sources.formats.log_formats import FIELDS_DIRECTIVE
from streamminer.sources.formats.objects import BASKET_FIELD
from streamminer.sources.formats.presets import PRESETS, Preset
from streamminer.sources.formats.user_agents import AgentClassifier


class RecordLayout:
    """The fields to read from each record, and the role of each.

    `format_name` and `log_format` are what a file's start has shown, if anything.
    """

    def __init__(
        self,
        options: PipelineOptions,
        format_name: str | None = None,
        log_format: str | None = None,
    ) -> None:
        self.options = options
        preset = PRESETS.get(options.preset or format_name or "", Preset())
        if (log_format or options.access_log_format or "").startswith(FIELDS_DIRECTIVE):
            preset = preset._replace(session=("host",))  # Each directive may omit the agent.
        self.preset = preset
        explicit_item = options.item or options.items
        item, time = explicit_item or preset.item, options.time or preset.time
        self.has_item_field = item is not None
        self.session = [
            Field.from_name(name, "key" if "|" in name else "text")
            for name in options.session or preset.session
        ]
        self.item = _create_item_field(item, options) if item else BASKET_FIELD
        self.time = Field.from_name(time, "time") if time else None
        self.group = Field.from_name(options.group_by) if options.group_by else None
        self.extra_fields = list(map(Field.from_name, options.get_field_names()))
        where = (*options.where, *(() if explicit_item else preset.where))
        self.conditions = [
            (Field.from_name(condition.field), condition)
            for condition in map(parse_field_condition, where)
        ]
        self.exclusions = [
            exclusion
            for exclusion in preset.exclusions
            if not {exclusion.keyword, "all"} & set(options.keep)
        ]
        self.segments = self._resolve_segments()
        """The field that each segment is read from, and what derives its value, by name."""
        preset_drops_query = preset.drop_query and not explicit_item
        self.drop_query = preset_drops_query if options.drop_query is None else options.drop_query
        if self.session and not item:
            raise OptionError("session needs item too: the field that holds each event's item")
        if not self.session and (
            self.item.kind != "list" or (options.item and not self.item.is_multivalued)
        ):
            raise OptionError(
                "item needs session too: the field that names the visitor or the order. "
                "For a field that holds a whole basket, use items"
            )
        self.event_array = self._resolve_event_array()
        self.event_fields = self._list_event_fields()
        """The fields of an event. Without `event_array`, each record is one event."""
        self.required_fields = [field for field in self.event_fields if not field.is_optional]
        """The fields that some event must have, or else the options are wrong."""
        sources = self.event_array.source_fields if self.event_array else self.event_fields
        self.fields = _deduplicate_fields(sources)
        """The fields to read from each record."""

    @property
    def has_named_fields(self) -> bool:
        """Whether the options name any field, so that records cannot be bare baskets."""
        return self.has_item_field or len(self.fields) > 1

    def get_properties(self, *, is_live: bool, has_timestamps: bool = False) -> StreamProperties:
        """Return the properties of the events. `has_timestamps` means that messages have times."""
        has_times = has_timestamps or self.time is not None
        return StreamProperties(bool(self.session), has_times, is_live, tuple(self.segments))

    def _resolve_segments(self) -> dict[str, tuple[Field, AgentClassifier | None]]:
        options, defaults = self.options, self.preset.segments
        segments: dict[str, tuple[Field, AgentClassifier | None]] = {}
        for name in (options.segment or defaults) if options.uses_segments else ():
            if name in defaults and name not in options.get_field_names():
                source, classifier = defaults[name]
                segments[name] = Field.from_name(source, is_optional=True), classifier
            else:
                segments[name] = Field.from_name(name), None
        return segments

    def _list_event_fields(self) -> list[Field]:
        tests = [
            test
            for exclusion in self.exclusions
            for test in (exclusion.test, exclusion.unless)
            if test
        ]
        return _deduplicate_fields(
            [
                *self.session,
                self.item,
                *filter(None, [self.time, self.group]),
                *self.extra_fields,
                *(field for field, _ in self.conditions),
                *(field for field, _ in self.segments.values()),
                *(Field.from_name(test.field, is_optional=True) for test in tests),
            ]
        )

    def _resolve_event_array(self) -> EventArray | None:
        """Return the array whose elements are the events, if any. `item` then becomes scalar."""
        fields = self._list_event_fields()
        multivalued = [field for field in fields if field.is_multivalued and field != self.item]
        if not multivalued:
            if self.preset.event_array and self.item.kind != "list":
                return EventArray(self.preset.event_array, fields, is_implicit=True)
            return None
        prefix = self.item.name.partition("[]")[0] + "[]"
        for field in [*multivalued, self.item]:
            names = [name for name in split_alternatives(field.name) if "[]" in name]
            if not names or any(
                not name.startswith(prefix) or name.count("[]") > 1 for name in names
            ):
                raise OptionError(
                    f"{field.name!r} must have one value per item, which is {self.item.name!r}: "
                    "write [0] for an array's first element, or take both from the same array"
                )
        if not self.session:
            raise OptionError(
                f"{multivalued[0].name!r} makes each element of {prefix} an event, "
                "so it needs session too: the field that names the visitor or the order"
            )
        self.item = Field.from_name(self.item.name)
        return EventArray(prefix, self._list_event_fields(), is_implicit=False)


def _create_item_field(name: str, options: PipelineOptions) -> Field:
    is_split = options.item_separator and options.item
    if options.items or is_split or Field.from_name(name).is_multivalued:
        return replace(Field.from_name(name, "list"), separator=options.item_separator)
    return Field.from_name(name)


def _deduplicate_fields(fields: list[Field]) -> list[Field]:
    """Return the distinct `fields`, the required ones first. A required duplicate wins."""
    return list(dict.fromkeys(sorted(fields, key=lambda field: field.is_optional)))
