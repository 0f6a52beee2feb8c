"""`assert_funnel` and `assert_path`."""

import pytest

from streamminer import OptionError
from streamminer.testing import replay


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "visits.txt"
    log.write_text("/p/1 /cart /cart /pay\n" * 3 + "/p/2 /help /cart\n" * 5 + "/pay /cart\n" * 2)
    return replay(log)


def test_funnel_that_holds_is_returned(result):
    funnel = result.assert_funnel("/p/* -> /cart -> /pay", min_conversion="37.5%", min_count=3)
    assert funnel.counts == (8, 8, 3)


@pytest.mark.parametrize(
    ("funnel", "limits", "message"),
    [
        ("/p/* -> /cart -> /pay", {"min_conversion": 0.38}, "3 of 8 continue from /p/\\* to /pay"),
        ("/p/* -> /cart -> /pay", {"min_step_conversion": 0.5}, "from /cart to /pay, below 50%"),
        ("/p/* -> /basket -> /pay", {}, "0 transactions reach /basket, below 1"),
    ],
)
def test_funnel_failure_names_the_step(result, funnel, limits, message):
    with pytest.raises(AssertionError, match=message):
        result.assert_funnel(funnel, **limits)


def test_path_requires_consecutive_steps(result):
    path = result.assert_path("/p/1 -> /cart -> /pay", min_support=0.3, min_confidence=1)
    assert (path.items, path.count, path.support) == (("/p/1", "/cart", "/pay"), 3, 0.3)
    with pytest.raises(AssertionError, match="0 transactions reach /cart"):
        result.assert_path("/p/2 -> /cart")
    with pytest.raises(AssertionError, match="3 of 10 continue from /cart to /pay, below 31%"):
        result.assert_path("/cart -> /pay", min_confidence=0.31)


def test_invalid_arguments_are_rejected(result):
    with pytest.raises(OptionError, match="two or more non-empty steps"):
        result.assert_path("/cart")
    with pytest.raises(OptionError, match="segment must name fields"):
        result.assert_funnel("/cart -> /pay", segment={"device": "phone"})
