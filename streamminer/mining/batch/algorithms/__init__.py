"""One module per value of `algorithm`, each with `mine_closed_sets(task) -> MiningResult`."""
