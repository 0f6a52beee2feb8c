"""Files as users bring them are read correctly, or refused with a remedy that works.

Each line of `inputs/cases.jsonl` gives a file, its arguments, and the expected item counts.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

from streamminer.errors import StreamminerError
from streamminer_consumers.cli.arguments import parse_arguments
from tests.sources.formats.support import read_files

DIRECTORY = Path(__file__).with_name("inputs")
CASES = [json.loads(line) for line in (DIRECTORY / "cases.jsonl").read_text().splitlines()]
REFUSALS = {
    "cell-single-names.csv": "--item-separator",
    "items-twice.csv": "--items takes one field",
    "proxy-manager.log": "--access-log-format",
    "rounded-ids.csv": "rounded 'order'",
    "spmf-sequences.txt": "SPMF",
    "taobao-numeric.csv": "--session",
    "tar-baskets.tar.gz": "tar archive",
    "weka.arff": "ARFF",
    "wide-count.csv": "cut -d ',' -f 2-",
}


def count_items(case):
    """Return the number of transactions in the file of `case`, and the count of each item."""
    _, config, files = parse_arguments(["replay", str(DIRECTORY / case["file"]), *case["args"]])
    transactions = {}
    for index, event in enumerate(read_files(*files, **config.explicit_values).events):
        items = event["items"] if isinstance(event["items"], list) else [event["items"]]
        transactions.setdefault(event.get("session", index), set()).update(items)
    return len(transactions), Counter(item for items in transactions.values() for item in items)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_file_is_read_correctly_or_refused(case):
    if message := REFUSALS.get(case["file"]):
        assert case.get("or_refused") or "error" in case
        with pytest.raises(StreamminerError, match=message):
            count_items(case)
    else:
        assert count_items(case) == (case["transactions"], case["counts"])
