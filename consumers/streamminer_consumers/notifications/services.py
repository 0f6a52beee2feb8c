"""Sending one alert to one URL: through apprise, or as a JSON webhook."""

import logging
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import requests
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins import url_to_dict

from streamminer.snapshot import Alert
from streamminer_consumers.notifications.message import build_message
from streamminer_consumers.notifications.targets import DeliveryError

_APPLICATION = "streamminer"
_TIMEOUT_S = 10
_HTTP_LOGGERS = ("urllib3", "requests", "requests_oauthlib", "oauthlib")

_DEDUPLICATION_PARAMETERS = ("dedup", "alias", "entity_id", "external_id")
"""The names of the deduplication key in apprise's URLs."""

_CUSTOM_PAYLOAD_SERVICES = ("json", "form", "xml")
_ALERT_API_URLS = {
    ("opsgenie", "us"): "https://api.opsgenie.com/v2/alerts",
    ("opsgenie", "eu"): "https://api.eu.opsgenie.com/v2/alerts",
    ("jira", "us"): "https://api.atlassian.com/jsm/ops/integration/v2/alerts",
    ("jira", "eu"): "https://api.atlassian.com/jsm/ops/integration/v2/alerts",
}


_last_failure = threading.local()
"""Its `cause` describes the failure of the thread's last request through apprise."""


class Webhook:
    """Posts the alert's JSON to `url`. apprise's `json://` would rewrite the path and the query."""

    name, is_on_call = "webhook", False

    def __init__(self, url: str) -> None:
        self._url = url

    def send_alert(self, alert: Alert) -> None:
        """Post `alert` with its `status`, and its message as `title` and `text`."""
        message, status = build_message(alert), _get_status(alert)
        payload = alert.to_dict() | {"status": status, "title": message.title, "text": message.body}
        _post_json(self._url, payload, {"Idempotency-Key": f"{alert.incident_id}-{status}"})


class AppriseService:
    """Sends to `url`, for which apprise has created `plugin`."""

    def __init__(self, url: str, plugin: NotifyBase) -> None:
        self._url, self._plugin = url, plugin
        self.name = type(plugin).__name__.removeprefix("Notify").lower()
        parameters: Mapping[str, Any] = plugin.template_args
        self._key_parameters = [name for name in _DEDUPLICATION_PARAMETERS if name in parameters]
        self.is_on_call = bool(self._key_parameters)
        self._has_action_map = "map" in parameters.get("action", {}).get("values", ())

    def send_alert(self, alert: Alert) -> None:
        """Send `alert`. Where the service tracks incidents, open or resolve `alert.incident_id`."""
        message, is_resolved = build_message(alert), alert.kind == "resolved"
        api_url = _ALERT_API_URLS.get((self.name, getattr(self._plugin, "region_name", "")))
        if is_resolved and api_url:
            # apprise closes by a request id that it keeps in memory, and reports success without.
            _post_json(
                f"{api_url}/{quote(alert.incident_id, safe='')}/close?identifierType=alias",
                {"source": _APPLICATION, "note": message.body},
                {"Authorization": f"GenieKey {vars(self._plugin)['apikey']}"},
            )
            return
        _last_failure.cause = "no connection, or the service refused it"
        plugin = _create_plugin(self._build_url(alert))
        if plugin is None or not plugin.notify(
            body=message.body,
            title=message.title,
            notify_type=NotifyType.SUCCESS if is_resolved else NotifyType.FAILURE,
            body_format=NotifyFormat.TEXT,
            overflow=OverflowMode.TRUNCATE,
        ):
            raise DeliveryError(_last_failure.cause)

    def _build_url(self, alert: Alert) -> str:
        """Return the URL with the parameters of `alert`, which override those of the same name."""
        if self.is_on_call:
            parameters = dict.fromkeys(self._key_parameters, alert.incident_id)
            if self._has_action_map:
                parameters["action"] = "map"  # PagerDuty's default would trigger on a resolution.
        elif self.name in _CUSTOM_PAYLOAD_SERVICES:
            parameters = {":incident_id": alert.incident_id, ":status": _get_status(alert)}
        else:
            return self._url
        separator = "&" if "?" in self._url else "?"
        return self._url + separator + urlencode(parameters, safe=":", quote_via=quote)


def create_service(url: str) -> Webhook | AppriseService | None:
    """Return the service of `url`, or None if it is invalid."""
    _discard_library_logs()
    if url.lower().startswith(("http://", "https://")) and url_to_dict(url) is None:  # type: ignore[no-untyped-call]
        try:
            requests.Request("POST", url).prepare()
        except ValueError:
            return None
        return Webhook(url)
    plugin = _create_plugin(url)
    return None if plugin is None else AppriseService(url, plugin)


def _discard_library_logs() -> None:
    """Keep the log records of apprise and its HTTP libraries, which contain URLs, from handlers."""
    for name in _HTTP_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    apprise_logger = logging.getLogger("apprise")
    apprise_logger.propagate = False  # A filter does not apply to the records of child loggers.
    apprise_logger.addFilter(_extract_status_code)


def _extract_status_code(record: logging.LogRecord) -> bool:
    """Keep only the HTTP status code in `record`, which apprise reports in no other way."""
    if match := re.search(r"\berror=([1-5]\d\d)\b", record.getMessage()):
        _last_failure.cause = f"HTTP status {match[1]}"
    return False


def _create_plugin(url: str) -> NotifyBase | None:
    asset = AppriseAsset(
        app_id=_APPLICATION,
        app_desc=_APPLICATION,
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
    )
    return Apprise.instantiate(url, asset)


def _get_status(alert: Alert) -> str:
    return "resolved" if alert.kind == "resolved" else "firing"


def _post_json(url: str, payload: Mapping[str, Any], headers: Mapping[str, str]) -> None:
    """Post `payload`. A redirect is a failure, because following it can discard the body."""
    with requests.post(
        url,
        json=payload,
        headers={"User-Agent": _APPLICATION, **headers},
        timeout=_TIMEOUT_S,
        allow_redirects=False,
        stream=True,  # The response's body is not read.
    ) as response:
        if not 200 <= response.status_code < 300:
            raise DeliveryError(f"HTTP status {response.status_code}")
