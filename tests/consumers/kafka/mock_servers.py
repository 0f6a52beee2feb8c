"""Servers on the loopback interface: a schema registry, an OIDC provider and a SASL listener."""

import base64
import json
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

SECRET = "12345678"


@contextmanager
def run_server(handler_class, **attributes):
    """Yield a server that has `attributes`, its `address`, and an empty list of `requests`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler_class) as server:
        address = f"127.0.0.1:{server.server_address[1]}"
        vars(server).update(attributes, address=address, requests=[], daemon_threads=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


class JsonHandler(BaseHTTPRequestHandler):
    """Checks the server's `credentials`, and first returns the statuses in its `failures`."""

    def do_GET(self):
        expected = "Basic " + base64.b64encode(self.server.credentials.encode()).decode()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        if self.server.credentials and self.headers["Authorization"] != expected:
            status, response = 401, {"error": "invalid_client", "error_description": SECRET}
        elif self.server.failures:
            status, response = self.server.failures.pop(), {}
        else:
            status, response = self.build_response(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class RegistryHandler(JsonHandler):
    """Serves the schemas in the server's `store`, which is confluent-kafka's in-memory client."""

    def build_response(self, _):
        url, store = urlsplit(self.path), self.server.store
        self.server.requests.append(url.path)
        try:
            match [*map(unquote, url.path.split("/")[1:])]:
                case ["schemas", "ids", schema_id]:
                    schema = store.get_schema(int(schema_id))
                case ["schemas", "guids", guid]:
                    schema = store.get_schema_by_guid(guid)
                case ["subjects", subject, "versions", version]:
                    schema = store.get_version(subject, int(version)).schema
                case _:
                    return 404, {"error_code": 404}
        except SchemaRegistryError:
            return 404, {"error_code": 40403 if url.path.startswith("/schemas") else 40401}
        response = schema.to_dict()
        if schema.schema_type == "AVRO":
            del response["schemaType"]
        if schema.schema_type == "PROTOBUF" and "format=serialized" not in url.query:
            response["schema"] = 'syntax = "proto3";'
        return 200, response


class TokenHandler(JsonHandler):
    """Issues unsecured JWTs, which Apache Kafka's default OAUTHBEARER validator accepts."""

    def build_response(self, body):
        self.server.requests.append(dict(parse_qsl(body)))
        lifetime_s = self.server.lifetime_s
        claims = {"sub": "stage", "iat": time.time(), "exp": time.time() + lifetime_s}
        parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
        token = b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in [*parts, b""])
        self.server.tokens.append(token.decode())
        return 200, {"access_token": token.decode(), "expires_in": lifetime_s}


class SaslHandler(socketserver.StreamRequestHandler):
    """Speaks enough of Kafka's protocol to record a client's OAUTHBEARER message and reject it."""

    def handle(self):
        with suppress(struct.error, ConnectionError):
            while True:
                request = self.rfile.read(*struct.unpack(">i", self.rfile.read(4)))
                api_key, version, correlation_id, size = struct.unpack_from(">hhih", request)
                response = self.build_response(api_key, version, request[10 + size :])
                self.wfile.write(struct.pack(">ii", len(response) + 4, correlation_id) + response)

    def build_response(self, api_key, version, body):
        if api_key == 18:  # ApiVersions, version 0 only: Metadata, itself, and the SASL requests.
            ranges = (3, 0, 9, 17, 0, 1, 18, 0, 0, 36, 0, 0)
            return struct.pack(">hi12h", 35 if version else 0, 4, *ranges)
        if api_key == 17:  # SaslHandshake
            return struct.pack(">hih11s", 0, 1, 11, b"OAUTHBEARER")
        self.server.requests.append(body[4:].decode())
        return struct.pack(">hh7si", 58, 7, b"refused", 0)


def run_registry():
    store = SchemaRegistryClient.new_client({"url": "mock://"})
    return run_server(RegistryHandler, store=store, credentials="", failures=[])


def run_token_endpoint(lifetime_s=3_600):
    state = {"failures": [], "tokens": [], "lifetime_s": lifetime_s}
    return run_server(TokenHandler, credentials=f"stage:{SECRET}", **state)
