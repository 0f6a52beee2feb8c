"""The next-item model's scores, recounted from lists of names."""

from collections import Counter
from fractions import Fraction

from streamminer.rules.prediction import context_counts, features
from streamminer.rules.prediction.features import MAX_LAG, WEIGHT_SHAPE


def count_clicks(window, kind, context):
    """Return the weighted clicks around the consecutive clicks `context`, and the support."""
    sums, support = Counter(), 0
    for visit in window:
        visit = visit[::-1] if kind == features.BACKWARD else visit
        for stop in range(len(context), len(visit)):
            if visit[stop - len(context) : stop] != context:
                continue
            support += 1
            distances = {features.FORWARD: range(2, 11), features.BACKWARD: range(1, 11)}
            for distance, item in enumerate(visit[stop:], 1):
                if distance in distances.get(kind, [1]):
                    sums[item] += Fraction(1, distance)
    return sums, support


def count_baskets(window, context):
    """Return the weighted other items of the baskets that contain `context`, and the support."""
    baskets = [set(basket) for basket in window if set(basket) > set(context)]
    sums = Counter()
    for basket in baskets:
        sums.update(dict.fromkeys(basket - set(context), 2**16 // len(basket)))
    return sums, len(baskets)


def generate_distributions(window, query, counts, name_hashes, ordered):
    """Yield the kind, lag, sums and support of each distribution that applies to `query`."""
    if ordered:
        for lag, item in enumerate(query[::-1][: MAX_LAG + 1]):
            for kind in (features.FORWARD, features.BACKWARD, features.NEXT)[: 3 if lag < 2 else 2]:
                yield kind, lag, *count_clicks(window, kind, [item])
        if len(query) > 1:
            yield features.NEXT_AFTER_PAIR, 0, *count_clicks(window, features.NEXT, query[-2:])
        return
    known = sorted(set(query) & set(counts), key=lambda item: (counts[item], name_hashes[item]))
    for rank, item in enumerate(known[: context_counts.MAX_BASKET_CONTEXTS]):
        yield features.BASKET, min(rank, MAX_LAG), *count_baskets(window, [item])
    if len(known) > 1:
        yield features.BASKET_PAIR, 0, *count_baskets(window, known[:2])


def score_items(window, query, weights, name_hashes, ordered, exclude_seen):
    """Return the probability of every eligible item of `window`."""
    weights = weights.reshape(WEIGHT_SHAPE)
    counts = Counter(item for row in window for item in (row if ordered else set(row)))
    states = dict.fromkeys(counts, features.UNSEEN) | dict.fromkeys(query, features.SEEN)
    states |= dict.fromkeys(query[-1:], features.CURRENT)
    scores = {
        item: weights[features.POPULARITY, 0, 0, 0, states[item]] * count / counts.total()
        for item, count in counts.items()
    }
    distributions = generate_distributions(window, query, counts, name_hashes, ordered)
    for kind, lag, sums, support in distributions:
        level, total = sum(support >= 4**exponent for exponent in range(1, 5)), sums.total()
        ranked = sorted(sums, key=lambda item: (sums[item], name_hashes[item] % 2**32))
        for item in ranked[-context_counts.MAX_DISTRIBUTION_SIZE :]:
            probability = sums[item] * 2**30 // total / 2**30
            count_level = sum(probability * 2 * 4**level > count for count in (1.5, 8))
            scores[item] += weights[kind, lag, level, count_level, states[item]] * probability
    for lag, item in enumerate(query[::-1][: context_counts.MAX_REVISIT_LAG] if ordered else []):
        if item in counts:
            scores[item] += weights[features.REVISIT, min(lag, MAX_LAG), 0, 0, states[item]] / (
                lag + 1
            )
    if exclude_seen or not ordered:
        scores = {item: score for item, score in scores.items() if item not in query}
    total = sum(scores.values())
    return {item: score / total for item, score in scores.items()}
