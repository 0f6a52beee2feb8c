"""Item, length and taxonomy constraints on rules."""

from collections.abc import Iterator

import numpy as np

from streamminer.core.arrays import (
    BoolArray,
    Int64Array,
    RaggedArray,
    count_subsets,
    get_row_range,
    iter_subsets,
    kernel,
    split_by_size,
    to_uint64,
)
from streamminer.core.patterns import SupersetIndex
from streamminer.errors import PatternLimitError
from streamminer.options import MinerOptions
from streamminer.rules.candidates import CandidateRules, RuleSides
from streamminer.rules.item_metadata import ItemMetadata

_NO_LIMIT = 2**30
_MAX_CHUNK_ITEMS = 2**22


def has_constraints(options: MinerOptions) -> bool:
    """Return whether `options` restrict the items or the length of a rule."""
    lengths = options.max_antecedent, options.max_consequent, options.max_length
    hierarchy = options.taxonomy or options.category
    return bool(
        hierarchy
        or options.antecedent
        or options.consequent
        or options.cross_dimensions
        or any(lengths)
    )


def are_allowed(rules: CandidateRules, metadata: ItemMetadata, options: MinerOptions) -> BoolArray:
    """Return a mask of the `rules` that satisfy the constraints of `options` unchanged."""
    antecedents, consequents = rules.antecedents.get_items(), rules.consequents.get_items()
    lengths = consequents.get_lengths()
    has_allowed_items: BoolArray = (
        _filter_consequent_items(consequents, antecedents, metadata, options).get_lengths()
        == lengths
    )
    return has_allowed_items & (
        lengths <= _compute_max_consequent_lengths(antecedents, metadata, options)
    )


def apply_constraints(
    rules: CandidateRules, metadata: ItemMetadata, options: MinerOptions, index: SupersetIndex
) -> Iterator[CandidateRules]:
    """Yield the minimal `rules` in chunks, with each consequent reduced to its allowed items.

    A consequent that is too long gives one rule per subset of the maximum length. A reduced rule
    with a higher count than the original is omitted, because another minimal rule yields it.
    """
    antecedents = rules.antecedents.get_items()
    allowed = _filter_consequent_items(
        rules.consequents.get_items(), antecedents, metadata, options
    )
    sizes = np.minimum(
        allowed.get_lengths(), _compute_max_consequent_lengths(antecedents, metadata, options)
    )
    (selected,) = (sizes > 0).nonzero()
    allowed, sizes = allowed.take(selected), sizes[selected]
    if count_subsets(allowed, sizes).max(initial=0) > options.max_patterns:
        raise PatternLimitError
    for rule_indices, subsets in iter_subsets(allowed, sizes):
        originals = rules.take(selected[rule_indices])
        reduced = originals._replace(consequents=RuleSides(*index.count_distinct(subsets)))
        # The count is unchanged if the rule is exact, or if the subset implies the consequent.
        (inexact,) = (reduced.counts < reduced.antecedents.get_counts()).nonzero()
        keep = np.ones(len(rule_indices), np.bool_)
        for chunk in split_by_size(originals.take(inexact).get_lengths(), _MAX_CHUNK_ITEMS):
            indices = inexact[chunk]
            sets = originals.consequents.take(indices).get_items()
            implied = _are_related(sets, subsets.take(indices), index.closures.items)
            undecided = indices[sets.filter_values(~implied).get_lengths() > 0]
            keep[undecided] = (
                index.get_counts(reduced.take(undecided).get_itemsets())
                == reduced.counts[undecided]
            )
        yield reduced.filter_by_mask(keep)


def _compute_max_consequent_lengths(
    antecedents: RaggedArray, metadata: ItemMetadata, options: MinerOptions
) -> Int64Array:
    """Return the maximum consequent length for each antecedent, or 0 if it is not allowed."""
    is_allowed, lengths = (
        metadata.allowed_in_antecedent[antecedents.values],
        antecedents.get_lengths(),
    )
    if metadata.taxonomy:
        is_allowed &= ~_are_related(antecedents, antecedents, metadata.ancestors)
    has_allowed_items = antecedents.filter_values(is_allowed).get_lengths() == lengths
    is_valid = has_allowed_items & (lengths <= (options.max_antecedent or _NO_LIMIT))
    remaining_lengths = (options.max_length or _NO_LIMIT) - lengths
    return np.where(is_valid, np.minimum(remaining_lengths, options.max_consequent or _NO_LIMIT), 0)


def _filter_consequent_items(
    consequents: RaggedArray,
    antecedents: RaggedArray,
    metadata: ItemMetadata,
    options: MinerOptions,
) -> RaggedArray:
    """Return `consequents` without the items that are not allowed. Lengths are not checked."""
    if options.consequent:
        consequents = consequents.filter_values(metadata.allowed_in_consequent[consequents.values])
    if options.cross_dimensions:
        dimensions = RaggedArray(np.arange(len(metadata.names) + 1), metadata.dimensions)
        item_dimensions = consequents.map_values(metadata.dimensions)
        consequents = consequents.filter_values(
            ~_are_related(item_dimensions, antecedents, dimensions)
        )
    if metadata.taxonomy:  # An ancestor of an item on either side is redundant.
        is_above_antecedent, is_above_consequent = (
            _are_related(consequents, side, metadata.ancestors)
            for side in (antecedents, consequents)
        )
        consequents = consequents.filter_values(~(is_above_antecedent | is_above_consequent))
    return consequents


@kernel
def _are_related(rows: RaggedArray, others: RaggedArray, relatives: RaggedArray) -> BoolArray:
    """Return whether each value of `rows` is a relative of a value in the same row of `others`.

    Row `i` of `relatives` lists the relatives of item `i`.
    """
    is_related, last_row = np.empty(len(rows.values), np.bool_), np.full(len(relatives.offsets), -1)
    for row in range(len(rows.offsets) - 1):
        for position in get_row_range(others.offsets, row):
            for relative_position in get_row_range(relatives.offsets, others.values[position]):
                last_row[to_uint64(relatives.values[relative_position])] = row
        for position in get_row_range(rows.offsets, row):
            is_related[position] = last_row[to_uint64(rows.values[position])] == row
    return is_related
