"""`mine` applies a taxonomy to baskets, as the stream does."""

from streamminer import mine


def test_taxonomy_file_applies_to_baskets(tmp_path):
    (tmp_path / "t.csv").write_text("boots,shoes\n")
    snapshot = mine([["boots"]], min_count=1, taxonomy=tmp_path / "t.csv")
    assert [itemset.items for itemset in snapshot.itemsets] == [("boots", "shoes")]
