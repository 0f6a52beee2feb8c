"""Helpers for the fuzz tests. Set `FUZZ_SEEDS=100` for a longer run."""

import os

SEEDS = int(os.environ.get("FUZZ_SEEDS", 2))


def mutate_text(rng, text, pieces):
    """Return `text` after up to three random insertions, replacements, deletions or truncations."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        index, piece = rng.randrange(len(text) + 1), rng.choice(pieces)
        tails = [piece + text[index:], piece + text[index + 1 :], text[index + 1 :], ""]
        text = text[:index] + rng.choices(tails, [3, 3, 3, 1])[0]
    return text
