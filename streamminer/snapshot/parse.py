"""Deserialization of a snapshot's sequences from parsed JSON."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from streamminer.core.arrays import FloatArray, Int64Array, ItemNames, RaggedArray
from streamminer.core.patterns import ItemsetTable, RuleTable
from streamminer.snapshot.findings import Finding, Findings
from streamminer.snapshot.funnels import Funnel, Funnels, FunnelSegment
from streamminer.snapshot.itemsets import Itemsets
from streamminer.snapshot.paths import NextSteps, Paths
from streamminer.snapshot.rules import BASE_MEASURES, Rule, Rules

_Records = list[Mapping[str, Any]]
_LISTS = (("itemsets", Itemsets, "rules", Rules), ("paths", Paths, "next_steps", NextSteps))
_SIDES = ("antecedent", "consequent")


def parse_lists(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the sequence fields of a `Snapshot`, by name, from the JSON `fields`."""
    transaction_count, sequences = parse_count(fields, "transactions"), dict[str, Any]()
    for sets_name, sets_type, rules_name, rules_type in _LISTS[: 2 if "paths" in fields else 1]:
        sets, rules = fields[sets_name], fields[rules_name]
        items = chain(
            (record["items"] for record in sets), (rule[side] for rule in rules for side in _SIDES)
        )
        names = ItemNames(sorted(map(str.__str__, set(chain.from_iterable(items)))))
        "".join(names.strings).encode()  # Reject lone surrogates, which JSON allows.
        table = ItemsetTable(
            _parse_item_lists(names, sets, "items", sets_type is Itemsets), _parse_counts(sets)
        )
        sequences[sets_name] = sets_type(names, transaction_count, table)
        sequences[rules_name] = _parse_rules(rules_type, names, rules, transaction_count)
    return sequences


def parse_answers(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `findings` and `funnels` by name, if the JSON `fields` have them."""
    answers: dict[str, Any] = {}
    if "findings" in fields:
        total = parse_count(fields, "transactions")
        answers["findings"] = Findings(_parse_finding(row, total) for row in fields["findings"])
    if "funnels" in fields:
        answers["funnels"] = Funnels(map(_parse_funnel, fields["funnels"]))
    return answers


def parse_count(fields: Mapping[str, Any], name: str) -> int:
    """Return `fields[name]`, which must be a non-negative 64-bit integer."""
    if type(value := fields[name]) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{name} must be a non-negative integer, got {value!r:.60}")
    return value


def _parse_rules(
    rules_type: type[Rules], names: ItemNames, records: _Records, transaction_count: int
) -> Rules:
    """Parse `records`. The counts of both sides follow exactly from the confidence and lift."""
    counts, confidences = _parse_counts(records), _parse_floats(records, "confidence")
    with np.errstate(all="ignore"):
        side_counts = np.rint(
            [counts / confidences, confidences * transaction_count / _parse_floats(records, "lift")]
        )
    if not ((counts <= side_counts) & (side_counts <= transaction_count)).all():
        raise ValueError("a rule's confidence and lift are inconsistent with its count")
    antecedents, consequents = (
        _parse_item_lists(names, records, side, rules_type is Rules) for side in _SIDES
    )
    table = RuleTable(antecedents, consequents, counts, *side_counts.astype(np.int64))
    extra_names = [
        name for name in chain(*records[:1]) if name not in (*_SIDES, "count", *BASE_MEASURES)
    ]
    return rules_type(
        names,
        transaction_count,
        table,
        {name: _parse_floats(records, name) for name in extra_names},
    )


def _parse_item_lists(
    names: ItemNames, records: _Records, field: str, are_sets: bool
) -> RaggedArray:
    rows = RaggedArray.from_lists(
        [[names.index_by_name[item] for item in record[field]] for record in records]
    )
    if not rows.get_lengths().all() or any(isinstance(record[field], str) for record in records):
        raise ValueError(f"{field} must be a non-empty list of items")
    if are_sets and np.delete(np.diff(rows.values) <= 0, rows.offsets[1:-1] - 1).any():
        raise ValueError(f"{field} must be sorted and contain no duplicate")
    return rows


def _parse_counts(records: _Records) -> Int64Array:
    return np.array([parse_count(record, "count") for record in records], np.int64)


def _parse_floats(records: _Records, field: str) -> FloatArray:
    values = [np.inf if record[field] is None else record[field] for record in records]
    if not set(map(type, values)) <= {int, float}:
        raise ValueError(f"{field} must be a number")
    return np.array(values, np.float64)


def _parse_finding(record: Mapping[str, Any], transaction_count: int) -> Finding:
    rule = record["rule"]
    joint, first, second = (
        parse_count(rule, f"{prefix}count") for prefix in ("", "antecedent_", "consequent_")
    )
    if not max(joint, 1) <= min(first, second) <= max(first, second) <= transaction_count:
        raise ValueError(f"a finding's counts are inconsistent: {joint}, {first} and {second}")
    antecedent, consequent = (_parse_names(rule[side], side) for side in _SIDES)
    return Finding(
        _parse_names(record["items"], "items"),
        Rule(antecedent, consequent, joint, first, second, transaction_count),
        float(_parse_floats([record], "adjusted_p_value")[0]),
    )


def _parse_funnel(record: Mapping[str, Any]) -> Funnel:
    steps = _parse_names(record["steps"], "steps")

    def parse_step_counts(row: Mapping[str, Any]) -> tuple[int, ...]:
        counts = tuple(parse_count({"counts": count}, "counts") for count in row["counts"])
        if len(counts) != len(steps) or list(counts) != sorted(counts, reverse=True):
            raise ValueError(
                f"counts must be {len(steps)} non-increasing integers, got {counts!r:.60}"
            )
        return counts

    segments = []
    for row in record["segments"]:
        field, value = _parse_names([row["field"], row["value"]], "a segment")
        segments.append(FunnelSegment(field, value, parse_step_counts(row)))
    return Funnel(steps, parse_step_counts(record), tuple(segments))


def _parse_names(value: Any, field: str) -> tuple[str, ...]:
    if not (isinstance(value, list) and value and "".join(value).encode()):
        raise ValueError(f"{field} must be a non-empty list of strings, got {value!r:.60}")
    return tuple(value)
