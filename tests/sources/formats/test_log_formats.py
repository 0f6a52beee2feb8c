"""Built-in and custom access log formats, the visitor's address, and the request filters."""

import json
import random

import pytest

from streamminer.errors import InputError, OptionError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import streams
from streamminer.sources.files.sharding import decode_shard
from streamminer.sources.files.source import FileSource
from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import (
    START,
    DecodeResult,
    decode_messages,
    read_files,
    write_file,
)

AGENT = "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0"
TIME = "14/Nov/2023:22:13:20 +0000"
ISO = "2023-11-14T22:13:20.000000Z"
EXPECTED = {"time": START * 10**6, "items": "/a", "session": f"192.0.2.1\0\1{AGENT}"}


def format_line(client="192.0.2.1", tail="", request="GET /a", status=200, agent=AGENT):
    return f'{client} - - [{TIME}] "{request} HTTP/1.1" {status} 5 "-" "{agent}"{tail}'


@pytest.mark.parametrize(
    ("client", "tail", "visitor"),
    [
        ("192.0.2.1:5000", "", "192.0.2.1"),
        ("[2001:db8::1]:5000", "", "2001:db8::1"),
        ("2001:db8::1:80", "", "2001:db8::1:80"),
        ("a.example 2001:db8::1", "", "2001:db8::1"),
        ("10.0.0.2:80 client.example", "", "client.example"),
        ("192.0.2.1 a.example", "", "192.0.2.1"),
        ("web_1  | 192.0.2.1", "", "192.0.2.1"),
        ("2025-02-03T09:00:00Z stdout F 192.0.2.1", "", "192.0.2.1"),
        ("192.0.2.1, 198.51.100.7", "", "192.0.2.1"),
        ("192.0.2.1 10.0.0.5", "", "192.0.2.1"),
        ("198.51.100.7", ' "192.0.2.1"', "198.51.100.7"),
        ("10.0.0.5", ' "192.168.1.9, 192.0.2.1:5000, 198.51.100.7"', "192.0.2.1"),
        ("::1", ' "10.1.2.3, 10.0.0.4"', "10.1.2.3"),
        ("172.17.0.1", ' 0.003 xff="192.0.2.1"', "192.0.2.1"),
        ("unix:", ' "2001:db8::1"', "2001:db8::1"),
        ("-", ' "192.0.2.1"', "192.0.2.1"),
        ("10.0.0.5", ' "-"', "10.0.0.5"),
        ("10.0.0.5", ' "10.0.0.2:80"', "10.0.0.5"),
        ("10.0.0.5", " 431 0.003 [shop-80] [] 198.51.100.7:80 5 0.003 200", "10.0.0.5"),
    ],
)
def test_visitor_is_the_client_address(client, tail, visitor):
    result = decode_messages([format_line(client, tail), format_line()], format="access-log")
    assert result.content == [EXPECTED | {"session": f"{visitor}\0\1{AGENT}"}, EXPECTED]


FORMATS = [
    (
        None,
        f'{ISO} lb 192.0.2.1:5 10.0.0.1:80 0.1 0.1 0.1 200 200 0 5 "GET http://a.example:80/a HTTP/1.1" "{AGENT}" - -',
    ),
    (
        None,
        f'h2 {ISO} app/lb 192.0.2.1:5 - -1 -1 -1 302 - 0 5 "GET https://a.example/a?b HTTP/2.0" "{AGENT}" - - "Root=1"',
    ),
    (None, format_line().replace(" - - ", " a.example - ")),
    (None, json.dumps({"stream": "stdout", "log": format_line() + "\n"})),
    (
        r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O %D \"%{User-Agent}i\"" custom',
        f'a.example:80 192.0.2.1 - Ann Lee [{TIME}] "GET /a HTTP/1.1" 200 5 9 "{AGENT}"',
    ),
    (
        "%{%Y-%m-%d %H:%M:%S}t %a:%{remote}p %m %U%q %s %{User-agent}i",
        f"2023-11-14 22:13:20 192.0.2.1:5000 GET /a?b=1 200 {AGENT}",
    ),
    (
        """log_format main escape=default '$msec $http_x_forwarded_for $remote_addr '\n '$scheme://$host$request_uri "$http_user_agent"';""",
        f'{START}.000 192.0.2.1, 10.0.0.4 10.0.0.5 https://a.example/a "{AGENT}"',
    ),
    (
        r"$time_iso8601\t${remote_addr}|$request|$status|$http_user_agent",
        f"{ISO}\t192.0.2.1|GET /a HTTP/1.1|200|{AGENT}",
    ),
    (
        '[$time_local] $cache $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] "$http_user_agent"',
        f'[{TIME}] - 200 200 - GET https a.example "/a" [Client 192.0.2.1] "{AGENT}" "-"',
    ),
    (
        "#Fields: date time c-ip cs-uri-stem sc-status cs(User-Agent) x-forwarded-for",
        f"2023-11-14\t22:13:20\t10.0.0.5\t/a\t200\t{AGENT.replace(' ', '%20')}\t192.0.2.1,%2010.0.0.4",
    ),
    (
        "#Fields: date time cs(User-Agent) c-ip cs-uri-stem",
        f'2023-11-14 22:13:20 "{AGENT}" 192.0.2.1 /a',
    ),
]


@pytest.mark.parametrize(("log_format", "line"), FORMATS)
def test_format_gives_the_same_event_in_files_and_messages(tmp_path, log_format, line):
    path = write_file(tmp_path / "a.log", [line])
    options = {"access_log_format": log_format, "session": ["host", "agent"]}
    assert read_files(path, access_log_format=log_format).items == ["/a"]
    assert read_files(path, **options).content == [EXPECTED]
    assert decode_messages([line], format="access-log", **options).content == [EXPECTED]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(("log_format", "line"), FORMATS)
def test_mutated_lines_are_counted_and_independent_of_their_batch(log_format, line, seed):
    rng = random.Random(seed)
    lines = [mutate_text(rng, line, ' "\\[]:,-0é\t#%') for _ in range(120)]
    options = {"format": "access-log", "access_log_format": log_format}
    result = decode_messages(lines, **options)
    assert result == decode_messages(lines, batch_size=17, **options)
    assert len(result.events) + len(result.rejected) + result.filtered.total() == len(lines)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_format_is_refused_or_usable(seed):
    rng = random.Random(seed)
    for log_format, line in FORMATS[4:] * 8:
        try:
            result = decode_messages(
                [line], access_log_format=mutate_text(rng, log_format, "$%{}\"' \\é")
            )
        except (InputError, OptionError) as error:
            assert "format" in str(error)
        else:
            assert len(result.events) + len(result.rejected) + result.filtered.total() == 1


def test_w3c_fields_may_change_within_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    first = ["#Fields: date time c-ip cs-uri-stem", *["2023-11-14 22:13:20 192.0.2.1 /a"] * 1_100]
    second = ["#Fields: cs-uri-stem c-ip date time", *["/b 192.0.2.1 2023-11-14 22:13:20"] * 30]
    path, options = write_file(tmp_path / "u_ex.log", first + second), PipelineOptions()
    result = read_files(path)
    assert (result.items, result.rejected) == (["/a"] * 1_100 + ["/b"] * 30, [])
    shards = [decode_shard([path], options, index, 3) for index in range(3)]
    with FileSource([path], options, shards) as source:
        assert DecodeResult.from_batches(source) == result


def test_variables_are_fields():
    options = {"access_log_format": "$cookie_uid $msec $host $uri", "session": "cookie_uid"}
    [event] = decode_messages([f"u1 {START} a.example /a"], **options, with_="virtual_host").content
    assert (event["session"], event["field:virtual_host"]) == ("u1", "a.example")


def test_combined_log_with_reordered_fields_is_refused(tmp_path):
    line = format_line(agent="https://a.example/", tail=f' "{AGENT}"')
    with pytest.raises(InputError, match="--access-log-format"):
        read_files(write_file(tmp_path / "a.log", [line]))


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("/%7eann/%41%2d1", "/~ann/A-1"),
        ("/a%2fb%c3%a9%2541", "/a%2Fb%C3%A9%2541"),
        ("/a;JSESSIONID=1.node2/b;v=2?x", "/a/b;v=2"),
        ("/(S(lit3py55))/a.aspx", "/a.aspx"),
    ],
)
def test_path_is_normalized(target, path):
    assert decode_messages([format_line(request=f"GET {target}")], format="access-log").items == [
        path
    ]


@pytest.mark.parametrize(
    ("changes", "keyword", "cause"),
    [
        ({"status": 308}, "redirects", "permanent_redirects"),
        ({"request": "OPTIONS /api"}, "methods", "other_methods"),
        ({"request": "HEAD /"}, "methods", "other_methods"),
        ({"request": "GET /readyz"}, "probes", "probes"),
        ({"request": "GET /health", "agent": "-"}, "probes", "probes"),
        ({"agent": "ELB-HealthChecker/2.0"}, "probes", "probes"),
        ({"agent": "okhttp/4.12.0"}, "crawlers", "crawlers"),
        ({"agent": "node-fetch/1.0"}, "crawlers", "crawlers"),
        ({"agent": "GuzzleHttp/7"}, "crawlers", "crawlers"),
    ],
)
def test_request_is_filtered_unless_kept(changes, keyword, cause):
    lines = [format_line(**changes), format_line(request="POST /health", status=302)]
    result = decode_messages(lines, format="access-log")
    assert (result.items, result.filtered) == (["/health"], {cause: 1})
    assert len(decode_messages(lines, format="access-log", keep=keyword).events) == 2


def test_presets_filter_crawlers_but_not_apps():
    view = {"event": "page_view", "user_id": "u", "page_urlpath": "/", "derived_tstamp": ISO}
    views = [view | {"useragent": "okhttp/4.9", "platform": name} for name in ("web", "mob")]
    result = decode_messages(views, preset="snowplow")
    assert (result.offset, result.filtered) == ([1], {"crawlers": 1})
    page = {"type": "page", "userId": "u", "name": "Home", "timestamp": ISO}
    pages = [page | {"context": {"userAgent": agent}} for agent in ("Googlebot/2.1", AGENT)]
    result = decode_messages(pages, preset="segment")
    assert (result.offset, result.filtered) == ([1], {"crawlers": 1})
