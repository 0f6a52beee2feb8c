"""Converting one-hot and padded Python objects to baskets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from streamminer.core.baskets import as_baskets
from streamminer.errors import InputError

NAMES = ["tea", "milk", "jam"]
BASKETS = [["tea", "milk"], ["tea"], ["milk", "jam"]]
MATRIX = np.array([[name in basket for name in NAMES] for basket in BASKETS])
ONE_HOT = pd.DataFrame(MATRIX, columns=NAMES)
PADDED = [["tea", "milk"], ["tea", None], ["milk", "jam"]]


@pytest.mark.parametrize(
    "source",
    [
        ONE_HOT.astype(float).where(ONE_HOT),
        ONE_HOT.astype("boolean").where(ONE_HOT),
        ONE_HOT.astype(object).where(ONE_HOT),
        pl.DataFrame(ONE_HOT).select(pl.when(pl.all()).then(pl.all())),
        pd.DataFrame.sparse.from_spmatrix(sparse.csr_array(MATRIX * 1.0), columns=NAMES),
        ONE_HOT.to_records(index=False),
        ONE_HOT.astype(int).to_dict("records"),
        ONE_HOT.astype(float).to_dict("records"),
        pd.DataFrame(PADDED),
        pd.DataFrame(PADDED).to_numpy(),
        pd.DataFrame(PADDED, columns=["first", "second"]),
        pl.DataFrame(PADDED, orient="row"),
    ],
    ids=lambda source: type(source).__name__,
)
def test_source_gives_the_same_baskets(source):
    assert as_baskets(source).to_polars().to_list() == BASKETS


def test_dict_keeps_other_values_as_items():
    basket = {"tea": 1, "milk": 0, "device": "phone", "rooms": 2, "floor": "0"}
    assert as_baskets([basket]).to_polars().to_list() == [
        ["tea", "device=phone", "rooms=2", "floor=0"]
    ]


def test_numeric_items_may_be_padded():
    assert as_baskets(pd.DataFrame([[5, 7], [5, np.nan]])).to_polars().to_list() == [
        ["5", "7"],
        ["5"],
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (MATRIX, "columns=names"),
        (MATRIX.astype(int), "columns=names"),
        (MATRIX.tolist(), "zip"),
        (sparse.csr_array(MATRIX), "from_spmatrix"),
        (sparse.csr_matrix(MATRIX), "from_spmatrix"),
        (pd.DataFrame({"user": ["u", "v"], "page": ["/", None]}), "column 'user'"),
        (pd.DataFrame([[0, 2], [1, 0]]), "column 1"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_ambiguous_source_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        as_baskets(source)
