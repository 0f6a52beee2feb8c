"""Dynamic itemset counting (DIC), with counters that persist across checkpoints."""
