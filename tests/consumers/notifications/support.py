"""Alerts, a click log with a broken step, and a webhook on the loopback interface."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from streamminer.snapshot import Alert
from tests.alerts.steps.support import START_US, break_step, generate_clicks

SECRET = "s3cretT0ken"
OPTIONS = [
    *("--session", "visitor", "--item", "page", "--time", "time", "--segment", "browser"),
    *("--window", "1h", "--every", "1h", "--min-support", "20%", "--grace", "5s"),
]
FAULT_START_MINUTE, FAULT_END_MINUTE, LOG_MINUTES = 180, 220, 290


def make_alert(incident_id="a", *, resolved=False, age=timedelta(0), **fields):
    """Return a break's alert that was detected `age` ago."""
    defaults = {
        "kind": "resolved" if resolved else "weakened",
        "severity": "break",
        "antecedent": ("/pay",),
        "consequent": ("/thanks",),
        "summary": "The step /pay → /thanks is failing for all visitors.",
        "time": datetime.now(UTC) - age,
    }
    return Alert(
        incident_id=incident_id,
        before=0.8,
        after=0.1,
        p_value=1e-9,
        sequence=1,
        **defaults | fields,
    )


def generate_fault_log(age=timedelta(0)):
    """Return the clicks up to a fault's end, and those after it. The last is `age` old."""
    clicks = generate_clicks(LOG_MINUTES, visits_per_minute=10)
    clicks = break_step(clicks, "/pay", "/thanks", FAULT_START_MINUTE, FAULT_END_MINUTE)
    start = datetime.now(UTC).replace(second=0) - age - timedelta(minutes=LOG_MINUTES + 1)
    parts = [], []
    for visitor, page, browser, time_us in clicks["visitor", "page", "browser", "time"].rows():
        elapsed = timedelta(microseconds=time_us - START_US)
        time = (start + elapsed).isoformat()
        click = {"visitor": visitor, "page": page, "browser": browser, "time": time}
        parts[elapsed >= timedelta(minutes=FAULT_END_MINUTE)].append(click)
    return parts


class MockWebhook:
    """Answers each POST with `status_code`, and records the paths and accepted JSON payloads."""

    def __init__(self):
        self.status_code, self.paths, self.payloads = 200, [], []
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if (status_code := webhook.status_code) == 200:
                    webhook.payloads.append(payload)
                webhook.paths.append(self.path)
                self.send_response(status_code)
                self.send_header("Location", self.path)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def get_statuses(self):
        return [payload["status"] for payload in self.payloads]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
