"""Options for reading records."""

import codecs
import io
import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from streamminer.errors import OptionError
from streamminer.options.declaration import OptionGroup, Repeated, declare_option
from streamminer.options.parsers import (
    make_choice_parser,
    make_text_parser,
    parse_boolean,
    parse_text,
)
from streamminer.options.separators import parse_separator

FORMATS = ("baskets", "csv", "tsv", "jsonl", "parquet", "access-log", "avro")
KEEP_KINDS = ("assets", "failures", "crawlers", "redirects", "methods", "probes", "all")
_CONDITION = re.compile(r"((?:\[[^\]]*\]|[^\[=~<>])*?)(!?==?|!?~|[<>]=?)(.*)", re.DOTALL)


class FieldCondition(NamedTuple):
    """A parsed `where` condition on one field."""

    field: str
    operator: str
    """`=`, `!=`, `~`, `!~`, `<`, `<=`, `>` or `>=`."""
    value: str


def parse_field_condition(value: Any) -> FieldCondition:
    """Parse a condition such as `type=page`, `path!~^/admin` or `quantity>0`."""
    match = _CONDITION.fullmatch(parse_text(value))
    if not match or not (field := match[1].strip()):
        raise ValueError("must be FIELD=VALUE, FIELD~PATTERN, either with !, or FIELD>NUMBER")
    operator, operand = match[2].replace("==", "="), match[3].strip()
    if operator[0] in "<>" and not re.fullmatch(r"[-+]?([0-9]+\.?|[0-9]*\.[0-9]+)", operand):
        raise ValueError(f"must have a number after {operator}")
    return FieldCondition(field, operator, operand)


def parse_rewrite(value: Any) -> tuple[str, str]:
    """Parse `PATTERN=>REPLACEMENT`, or `PATTERN=REPLACEMENT` as a TOML table gives it."""
    rule = parse_text(value)
    pattern, _, replacement = rule.rpartition("=>" if "=>" in rule else "=")
    if not pattern.strip():
        raise ValueError("must be PATTERN=>REPLACEMENT")
    return pattern.strip(), replacement.strip()


def _parse_encoding(value: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), parse_text(value))
    except LookupError:
        raise ValueError("must name an encoding, such as cp1252 or utf-16") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _parse_time_zone(value: Any) -> str:
    if value == "UTC":  # The default needs no time zone database.
        return "UTC"
    try:
        return ZoneInfo(value.key if isinstance(value, ZoneInfo) else parse_text(value)).key
    except KeyError, ValueError, OSError:
        raise ValueError("must be an IANA time zone, such as Europe/Berlin") from None


@dataclass(kw_only=True, eq=False)
class InputOptions(OptionGroup):
    """The format of the records, the fields to read, and the filters."""

    title = "input"

    items: str | None = declare_option(None, parse_text, "the field that holds the basket", "FIELD")
    session: Repeated[str] = declare_option(
        (),
        parse_text,
        "the field that names the visitor; repeat it for a composite key",
        "FIELD",
        repeated=True,
    )
    item: str | None = declare_option(
        None, parse_text, "the field that holds an event's item", "FIELD"
    )
    time: str | None = declare_option(
        None,
        parse_text,
        "the field that holds the event time (default on Kafka: the record's)",
        "FIELD",
    )
    group_by: str | None = declare_option(
        None, parse_text, "keep a separate window for each value of this field", "FIELD"
    )
    preset: str | None = declare_option(
        None,
        make_choice_parser("snowplow", "segment", "ga4", "access-log"),
        "the fields and filters of a known source: snowplow, segment, ga4 or access-log",
        "NAME",
    )
    format: str | None = declare_option(
        None,
        make_choice_parser(*FORMATS),
        f"{', '.join(FORMATS)} (default: from the file's name and start; jsonl on Kafka)",
        "NAME",
    )
    access_log_format: str | None = declare_option(
        None,
        parse_text,
        "the nginx log_format or Apache LogFormat string of an access log "
        "(default: the built-in formats)",
        "TEXT",
    )
    encoding: str = declare_option(
        "utf-8", _parse_encoding, "the encoding of text, such as cp1252", "NAME"
    )
    separator: str | None = declare_option(
        None,
        parse_separator,
        "the separator of a table's cells or a line's items (default: from the first lines)",
        "CHARACTER",
    )
    item_separator: str | None = declare_option(
        None,
        parse_separator,
        "the separator of the items in one cell or text field (default: from the first lines)",
        "CHARACTER",
    )
    columns: str | None = declare_option(
        None, parse_text, "the names of the columns of a table that has no header", "A,B,C"
    )
    avro_schema: str | None = declare_option(
        None, parse_text, "the schema of Avro messages that are not framed for a registry", "FILE"
    )
    time_format: str | None = declare_option(
        None,
        parse_text,
        "how times are written, such as '%d/%m/%Y %H:%M', or spreadsheet for day numbers "
        "(default: ISO 8601, the access-log form, or epoch seconds to nanoseconds)",
        "FORMAT",
    )
    time_zone: str = declare_option(
        "UTC", _parse_time_zone, "the IANA time zone of times that have no offset", "NAME"
    )
    where: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_field_condition),
        "keep only records with FIELD=VALUE, FIELD!=VALUE, FIELD~PATTERN, FIELD!~PATTERN, "
        "or a comparison such as FIELD>=NUMBER; may be repeated",
        "TEST",
        repeated=True,
    )
    drop_query: bool | None = declare_option(
        None, parse_boolean, "cut each item at its ? or # (default: only with the ga4 preset)"
    )
    rewrite: Repeated[str] = declare_option(
        (),
        make_text_parser(parse_rewrite),
        "rewrite items, as in '/product/[0-9]+=>/product/:id'; may be repeated",
        "RULE",
        repeated=True,
    )
    include: Repeated[str] = declare_option(
        (),
        parse_text,
        "keep only items in which this regular expression is found; may be repeated",
        "PATTERN",
        repeated=True,
    )
    exclude: Repeated[str] = declare_option(
        (),
        parse_text,
        "leave out items in which this regular expression is found; may be repeated",
        "PATTERN",
        repeated=True,
    )
    keep: Repeated[str] = declare_option(
        (),
        make_choice_parser(*KEEP_KINDS),
        f"the requests not to filter out of an access log or preset: {', '.join(KEEP_KINDS)}; "
        "may be repeated",
        "KIND",
        repeated=True,
    )

    def validate_options(self) -> None:
        """See `OptionGroup.validate_options`."""
        super().validate_options()
        if self.item and self.items:
            raise OptionError("give either item (one per event) or items (a basket), not both")
        if self.access_log_format and self.format not in (None, "access-log"):
            raise OptionError(f"access_log_format needs format access-log, got {self.format!r}")


@dataclass(kw_only=True, eq=False)
class SegmentOptions(OptionGroup):
    """The visitor attributes by which results are broken down. They may change between runs."""

    title = "segments"

    segment: Repeated[str] = declare_option(
        (),
        parse_text,
        "an attribute of the visitor, such as the browser, for alerts and funnels; "
        "may be repeated (default: those of the preset or access log)",
        "FIELD",
        repeated=True,
    )


@dataclass(kw_only=True, eq=False)
class RejectionOptions(OptionGroup):
    """How a record that cannot be used is handled."""

    title = "bad records"

    strict: bool = declare_option(
        False, parse_boolean, "stop at the first bad record, instead of skipping it"
    )
