"""The dashboard and the report, run through the commands."""

import json
import re
import signal

import pytest

from streamminer_consumers.cli import main
from streamminer_consumers.dashboard import DashboardSink
from streamminer_consumers.options.config import Config
from tests.consumers.dashboard.support import (
    get_json,
    make_shop_snapshots,
    read_logged_url,
    start_command,
)


def read_embedded_data(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_replay_writes_report_then_serves_until_signal(tmp_path, signal_number):
    log, report = tmp_path / "visits.txt", tmp_path / "report.html"
    log.write_text("cart pay\nhome\n" * 20)
    with start_command("replay", log, "--serve", "0", "--report", report) as process:
        url = read_logged_url(process, "stays at")
        assert get_json(url, "status")["state"] == "ended"
        assert (
            read_embedded_data(report)["windows"][0]["rules"]["rules"]
            == get_json(url, "rules")["rules"]
            != []
        )
        [best] = get_json(url, "recommend", item="cart", k=1)["recommendations"]
        assert best["item"] == "pay"
        process.send_signal(signal_number)
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("error", "state"), [(KeyboardInterrupt, "stopped"), (ValueError, "failed")]
)
def test_interrupted_run_writes_report_with_final_state(tmp_path, error, state):
    report = tmp_path / "report.html"
    with pytest.raises(error), DashboardSink(Config(report=report), "a test") as dashboard:
        dashboard.publish_snapshot(make_shop_snapshots(9)[0])
        raise error
    assert read_embedded_data(report)["status"]["state"] == state
    assert read_embedded_data(report)["windows"][0]["rules"]["total"] == len(
        make_shop_snapshots(9)[0].rules
    )


def test_unwritable_report_is_rejected_before_mining(tmp_path, capsys):
    assert main(["demo", "--report", str(tmp_path / "absent" / "report.html")]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and "report.html: No such file" in printed.err
