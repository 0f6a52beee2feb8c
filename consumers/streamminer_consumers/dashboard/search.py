"""Searches a snapshot's rules, directly on their arrays.

`static/search.js` does the same for the rules embedded in a report.
"""

import re
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays import Int64Array
from streamminer.errors import InputError
from streamminer.snapshot import Rules

MAX_TERMS = 32
"""Each term takes two bits of a 64-bit mask."""

_TOKEN = re.compile(
    r"""(?P<arrow>->|→)
    | (?P<minus>-(?=[^\s,]))? (?:
        "(?P<quoted>(?:[^"]|"")*)"?
        | (?P<plain>(?!\s)(?:(?!->|→|\s-[^\s,]|\s")[^,])+)
    )""",
    re.VERBOSE,
)


class SearchTerm(NamedTuple):
    """One condition on a rule's items."""

    text: str
    is_exact: bool
    is_excluded: bool
    sides: tuple[int, ...]
    """Where the item is looked for: 0 is the antecedent, and 1 the consequent."""


def parse_search(search: str) -> list[SearchTerm]:
    """Split `search` into terms at commas, quotes, leading minus signs and the first arrow.

    >>> for term in parse_search('whole milk, -"ham" -> yog'):
    ...     print(tuple(term))
    ('whole milk', False, False, (0,))
    ('ham', True, True, (0,))
    ('yog', False, False, (1,))
    """
    tokens = list(_TOKEN.finditer(search))
    sides: tuple[int, ...] = (0,) if any(token["arrow"] for token in tokens) else (0, 1)
    terms = []
    for token in tokens:
        if token["arrow"]:
            sides = (1,)
        elif token["plain"]:
            terms.append(SearchTerm(token["plain"].strip(), False, bool(token["minus"]), sides))
        elif token["quoted"]:
            text = token["quoted"].replace('""', '"')
            terms.append(SearchTerm(text, True, bool(token["minus"]), sides))
    if len(terms) > MAX_TERMS:
        raise InputError(f"search must have at most {MAX_TERMS} terms, got {len(terms)}")
    return terms


def search_rules(rules: Rules, search: str) -> Int64Array:
    """Return the indices of the rules that match `search`, by relevance and then by rank.

    Rules in which every required term is a whole item come first. Among those, a rule with no
    other item leads.
    """
    terms = parse_search(search)
    if not (terms and len(rules)):
        return np.arange(len(rules))
    sides = rules.table.antecedents, rules.table.consequents
    item_masks = _compute_item_masks(rules.names.strings, terms)
    masks = np.zeros(len(rules), item_masks.dtype)
    for side, rows in enumerate(sides):
        if side_bits := sum(3 << 2 * n for n, term in enumerate(terms) if side in term.sides):
            values = (item_masks & side_bits).take(rows.values)
            masks |= np.bitwise_or.reduceat(values, rows.offsets[:-1])
    required = sum(1 << 2 * n for n, term in enumerate(terms) if not term.is_excluded)
    excluded = sum(1 << 2 * n for n, term in enumerate(terms) if term.is_excluded)
    indices = np.flatnonzero(masks & (required | excluded) == required)
    is_partial = masks[indices] & (required << 1) != required << 1
    lengths = sum(rows.get_lengths()[indices] for rows in sides)
    relevance = np.where(is_partial, np.int8(2), lengths != required.bit_count())
    return indices[np.argsort(relevance, kind="stable")]


def _compute_item_masks(names: list[str], terms: list[SearchTerm]) -> np.ndarray:
    """Set bit `2n` for an item that matches term `n`, and bit `2n + 1` if it equals the term."""
    masks = np.zeros(len(names), np.min_scalar_type(4 ** len(terms) - 1))
    lowercase_names = [name.lower() for name in names]
    for n, term in enumerate(terms):
        if term.is_exact:
            bits = [3 * (name == term.text) for name in names]
        else:
            text = term.text.lower()
            bits = [(text in name) + 2 * (text == name) for name in lowercase_names]
        masks |= np.array(bits, masks.dtype) << 2 * n
    return masks
