"""The access log reader, compared with a naive line-by-line parser."""

import random
import re
from datetime import datetime

import pytest

from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import decode_messages, read_files, write_file

FIELDS = ["host", "method", "path", "status", "referer", "agent"]
OPTIONS = {"keep": "all", "with_": FIELDS, "session": "status", "item": "status"}
QUOTED = r'"([^"]*)"'
CLIENTS = [r'([^"]*?) - -', r'([^"]*?) - [^"]*?', r'((?:, |[^\s"])*) (?:, |[^\s"])* (?:, |[^\s"])*']
REQUEST = rf' \[([^"]*?)\] {QUOTED} ([0-9]{{3}}|-) (?:[0-9]+|-)'
LINES = [
    re.compile(rf'{client}{REQUEST}(?: {QUOTED} {QUOTED}(?:\s.*)?|(?:\s[^"]*)?)')
    for client in CLIENTS
]
HOSTS = ["192.0.2.1", "::1", "2001:db8::8:80", "a.example"]


def generate_line(rng):
    """Return a random log line and its expected fields."""
    path = rng.choice(["/", "/a", "/a/b.html", "/café", "/a[1]", "/a:80", "/a b"])
    fields = {
        "host": rng.choice(HOSTS),
        "method": rng.choice(["GET", "POST"]),
        "path": path,
        "status": rng.choice(["200", "404"]),
        "referer": rng.choice(["-", "https://a.example/?q=[1]"]),
        "agent": rng.choice(["-", "Mozilla/5.0 (X11) [en]", "x 200 5"]),
    }
    target = rng.choice(["", "", "http://a.example"]) + path + rng.choice(["", "?a=/b c", "#top"])
    text = (
        rng.choice(["", "", "a.example:443 "])
        + f"{fields['host']} - {rng.choice(['-', 'ann', 'Ann Lee', 'ann[1]'])} "
        + "[04/Mar/2024:09:00:05 +0100] "
        + f'"{fields["method"]} {target}{rng.choice([" HTTP/1.1", " HTTP/2", ""])}" '
        + f"{fields['status']} {rng.choice(['-', '512'])}"
    )
    if rng.random() < 0.3:
        return text + rng.choice(["", " 0.2"]), fields | {"referer": None, "agent": "-"}
    return f'{text} "{fields["referer"]}" "{fields["agent"]}"' + rng.choice(["", ' "x" 7']), fields


def parse_line_naively(text):
    text = re.sub(r'\\([\\"])', lambda match: f"\\x{ord(match[1]):02X}", text)
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in LINES)), None)):
        return None
    host, time, request, status, referer, agent = match.groups()
    try:
        datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z")
    except ValueError:
        return None
    host = host.removeprefix("a.example:443 ")
    method, _, target = request.partition(" ")
    path = re.split(r"[?#]| HTTP/[^ ]*$", target)[0]
    if path.startswith(("http://", "https://")):
        path = "/" + "/".join(path.split("/")[3:])
    return dict(zip(FIELDS, [host, method, path, status, referer, agent or "-"], strict=True))


def get_fields_by_offset(result):
    return {
        event["offset"]: {name: event[f"field:{name}"] for name in FIELDS}
        for event in result.events
    }


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_lines_round_trip(seed, tmp_path):
    rng = random.Random(seed)
    lines, expected = zip(*(generate_line(rng) for _ in range(300)), strict=True)
    result = read_files(write_file(tmp_path / "access.log", lines), **OPTIONS)
    assert get_fields_by_offset(result) == dict(enumerate(expected, 1))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_lines_match_naive_parser_or_are_rejected(seed):
    rng = random.Random(seed)
    lines = [mutate_text(rng, generate_line(rng)[0], ' "\\[]:?/-0é\t') for _ in range(1_000)]
    result = decode_messages(lines, format="access-log", **OPTIONS)
    parsed = get_fields_by_offset(result)
    assert len(parsed) + len(result.rejected) + result.filtered.total() == len(lines)
    assert 200 < len(parsed) < 900
    for offset, fields in parsed.items():
        text = re.sub(r"\[[^][]*\] \"", '[04/Mar/2024:09:00:05 +0100] "', lines[offset], count=1)
        expected = parse_line_naively(text)  # `test_times` covers mutated times.
        assert expected, lines[offset]
        if expected["host"] not in HOSTS:  # `test_log_formats` covers the other forms.
            expected["host"] = fields["host"]
        assert [v or None for v in fields.values()] == [v or None for v in expected.values()], text
