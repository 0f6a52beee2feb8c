"""Bearer tokens for SASL/OAUTHBEARER, from an OIDC provider or from AWS credentials."""

import base64
import json
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from importlib.util import find_spec
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from kafka.net.sasl.oauth import AbstractTokenProvider

from streamminer.errors import OptionError
from streamminer_consumers.kafka.errors import BrokerError, RetriableError
from streamminer_consumers.options.kafka import KafkaOptions

_REQUEST_TIMEOUT_S = 10
_DEFAULT_LIFETIME_S = 60
"""The lifetime of a token whose response has no `expires_in`."""

_OAUTH_ERRORS = re.compile(
    rb"invalid_(client|grant|request|scope|target)|unauthorized_client|unsupported_grant_type"
)
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Token(NamedTuple):
    """A bearer token, and its expiry in seconds since the Unix epoch."""

    value: str
    expires_at: float


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Gives both clients the tokens from `fetch_token`, and renews them at half their lifetime."""

    def __init__(self, fetch_token: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch_token, self._extensions = fetch_token, dict(extensions)
        self._token, self._renew_at, self._lock = Token("", 0), 0.0, threading.Lock()

    def get_token(self) -> Token:
        """Return a valid token. Raises `BrokerError` if there is none and the request fails."""
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    self._token = self._fetch_token()
                except BrokerError:
                    if time.time() >= self._token.expires_at:
                        raise
                self._renew_at = (time.time() + self._token.expires_at) / 2
            return self._token

    def token(self) -> str:
        """Return the token, for kafka-python."""
        return self.get_token().value

    def extensions(self) -> dict[str, str]:
        """Return the SASL extensions, for kafka-python."""
        return self._extensions

    def get_confluent_token(self, _config: str | None) -> tuple[str, float, str, dict[str, str]]:
        """Return the token, its expiry, a principal and the extensions, for `oauth_cb`."""
        return *self.get_token(), "streamminer", self._extensions


def create_token_provider(options: KafkaOptions, client_secret: str | None) -> TokenProvider | None:
    """Return the provider for `options.sasl_mechanism`, or None if that uses no tokens."""
    extensions = dict(extension.split("=", 1) for extension in options.oauth_extension)
    if options.sasl_mechanism == "OAUTHBEARER":
        return TokenProvider(partial(_fetch_oidc_token, options, client_secret or ""), extensions)
    if options.sasl_mechanism != "AWS_MSK_IAM":
        return None
    if find_spec("aws_msk_iam_sasl_signer") is None:
        raise OptionError("AWS_MSK_IAM needs a signer: install streamminer with the extra [msk]")
    region = (
        options.aws_region
        or next(iter(_MSK_HOST.findall(",".join(options.brokers))), None)
        or os.environ.get("AWS_REGION")
        or os.environ.get("AWS_DEFAULT_REGION")
    )
    if not region:
        raise OptionError("AWS_MSK_IAM needs aws_region, since brokers names no MSK host")
    return TokenProvider(partial(_sign_msk_token, region), extensions)


def _fetch_oidc_token(options: KafkaOptions, client_secret: str) -> Token:
    """Request a token with the client credentials grant (RFC 6749, section 4.4)."""
    url, requested_at = str(options.oauth_token_url), time.time()
    optional = {"scope": options.oauth_scope, "audience": options.oauth_audience}
    form = {"grant_type": "client_credentials"} | {k: v for k, v in optional.items() if v}
    request = Request(url, urlencode(form).encode(), {"Accept": "application/json"})
    credentials = f"{quote(str(options.sasl_username), safe='')}:{quote(client_secret, safe='')}"
    authorization = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    request.add_unredirected_header("Authorization", authorization)
    try:
        with urlopen(request, timeout=_REQUEST_TIMEOUT_S) as response:
            body = json.load(response)
        lifetime_s = float(body.get("expires_in") or _DEFAULT_LIFETIME_S)
        return Token(str(body["access_token"]), requested_at + lifetime_s)
    except HTTPError as error:
        with error:  # Only a standard error code is quoted: the body may repeat the secret.
            code = _OAUTH_ERRORS.search(error.read())
        is_transient = error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS
        raise (RetriableError if is_transient else BrokerError)(
            f"oauth_token_url {url} returned HTTP {error.code}"
            + (f" ({code[0].decode()})" if code else "")
        ) from None
    except (OSError, HTTPException) as error:
        raise RetriableError(f"no response from oauth_token_url {url} ({error})") from None
    except ValueError, KeyError, TypeError, AttributeError:
        raise BrokerError(f"oauth_token_url {url} returned no access_token") from None


def _sign_msk_token(region: str) -> Token:
    """Sign a token for `region` with the default AWS credential chain."""
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    try:
        value, expires_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # Without credentials, the signer raises AttributeError.
        raise RetriableError(
            f"AWS_MSK_IAM found no usable AWS credentials ({type(error).__name__}): "
            "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or attach a role"
        ) from None
    return Token(value, expires_at_ms / 1000)
