"""Items that are derived from others: ancestors in a taxonomy, dimensions and bins."""
