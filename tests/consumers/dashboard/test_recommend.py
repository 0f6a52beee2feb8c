import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from streamminer import RuleMiner
from streamminer_consumers.dashboard.server import TokenBucket
from tests.consumers.dashboard.support import get_json, make_status, send_request
from tests.consumers.kafka.brokers import wait_until

VISITS = [["home", "cart", "pay"], ["home", "help", "home"], ["cart", "pay"]] * 30


def serve_predictors(serve, groups):
    """Return a dashboard whose `groups` share the window `VISITS`, and that window's miner."""
    miner, dashboard = RuleMiner(window=100, ordered=True), serve()
    miner.update(VISITS)
    dashboard.state.needs_predictors = True
    dashboard.report_status(make_predictor_status(miner, groups))
    return dashboard, miner


def make_predictor_status(miner, groups=(None,)):
    predictor = miner._miner.window_state.get_predictor()
    return replace(make_status(), get_predictors=lambda: dict.fromkeys(groups, predictor))


def test_recommendations_equal_those_of_the_library(serve):
    dashboard, miner = serve_predictors(serve, [None])
    for items in (["home", "cart"], ["help"], ["unknown"], []):
        expected = [{"item": item, "score": score} for item, score in miner.recommend(items, 3)]
        assert get_json(dashboard.url, "recommend", item=items, k=3)["recommendations"] == expected
    unseen = get_json(dashboard.url, "recommend", item=["home", "help"], exclude_seen="true")
    assert {entry["item"] for entry in unseen["recommendations"]} == {"cart", "pay"}


def test_predictors_are_created_only_for_the_first_request(serve):
    miner, dashboard = RuleMiner(window=100, ordered=True), serve()
    miner.update(VISITS)
    dashboard.report_status(make_predictor_status(miner))
    assert dashboard.state.predictors is None
    with ThreadPoolExecutor() as executor:
        response = executor.submit(get_json, dashboard.url, "recommend", item="cart", k=1)
        wait_until(lambda: dashboard.state.needs_predictors)
        dashboard.report_status(make_predictor_status(miner))
        assert response.result()["recommendations"][0]["item"] == "pay"


def test_predictor_follows_the_window_at_each_update(serve):
    dashboard, miner = serve_predictors(serve, [None])
    reference = RuleMiner(window=100, ordered=True)
    later_visits = [["cart", "help"], ["cart", "help", "new"]] * 35
    reference.update(VISITS + later_visits)
    before = get_json(dashboard.url, "recommend", item="cart")
    for visit in later_visits:
        miner.update([visit])
    predictor = dashboard.state.predictors[None]
    assert predictor.recommend(["cart"])[0].item == before["recommendations"][0]["item"] == "pay"
    dashboard.state.update_predictors()
    assert predictor.recommend(["cart"]) == reference.recommend(["cart"], 5)
    assert get_json(dashboard.url, "recommend", item="cart")["recommendations"][0]["item"] == "help"


def test_group_must_be_named_and_exist(serve):
    url = serve_predictors(serve, ["de", "fr"])[0].url
    queries = [{"group": "de"}, {}, {"group": "it"}, {"group": "de", "item": ["a"] * 1_001}]
    responses = [send_request(url, "/api/recommend", **query) for query in queries]
    assert [response.status for response in responses] == [200, 400, 404, 400]
    assert "group is required" in json.loads(responses[1].text)["error"]
    assert send_request(url, "/api/recommend", headers={"Host": "other.example"}).status == 403


def test_recommendations_do_not_wait_for_the_throttle(serve, monkeypatch):
    url, entered, released = (
        serve_predictors(serve, [None])[0].url,
        *(threading.Event() for _ in "ab"),
    )
    monkeypatch.setattr(TokenBucket, "consume_time", lambda *_: (entered.set(), released.wait(60)))
    with ThreadPoolExecutor() as executor:
        blocked = executor.submit(get_json, url, "status")
        assert entered.wait(60)
        assert get_json(url, "recommend", item="cart")["recommendations"]
        assert not blocked.done()
        released.set()
