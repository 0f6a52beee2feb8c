"""The sliding window's transactions, with the bitmaps and pair counts that count itemsets."""
