"""Archives, JSON documents, and TSV with backslash escapes."""

import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pytest

from streamminer.errors import InputError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import streams
from streamminer.sources.files.json_documents import split_json_documents
from streamminer.sources.files.messages import iter_message_batches
from tests.fuzzing import SEEDS, mutate_text
from tests.sources.formats.support import EVENTS, generate_clicks, read_files, write_file

TEXT = b"whole milk\nrye bread\n" * 2_000


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.xz", lzma.compress(TEXT)),
        ("a.zip", create_zip({"data/": "", "data/a.csv": TEXT, "__MACOSX/._a.csv": "x"})),
    ],
    ids=["xz", "zip"],
)
def test_container_is_read_and_damage_is_reported(tmp_path, name, content):
    expected = [["whole milk"], ["rye bread"]] * 2_000
    assert read_files(write_file(tmp_path / name, content)).items == expected
    rng = random.Random(0)
    for _ in range(30 * SEEDS):
        damaged = mutate_text(rng, content[6:].decode("latin-1"), "\0\xff9").encode("latin-1")
        try:
            items = read_files(write_file(tmp_path / name, content[:6] + damaged)).items
        except InputError as error:
            assert name in str(error)
        else:
            assert items == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (create_zip({"a.csv": TEXT, "b.csv": TEXT}), "holds 2 files"),
        (create_zip({"[Content_Types].xml": ""}), "spreadsheet"),
        (create_zip({"a.gz": gzip.compress(TEXT)}), "compressed twice"),
        (create_tar(), "tar archive"),
        (lzma.compress(create_tar()), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_archives_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_files(write_file(tmp_path / "a", content))


@pytest.mark.parametrize("block_bytes", [150, 2**20])
@pytest.mark.parametrize(
    "serialize",
    [
        json.dumps,
        lambda events: json.dumps(events, indent=1, ensure_ascii=False),
        lambda events: "".join(map(json.dumps, events)),
        lambda events: "\n".join(json.dumps(event, indent=2) for event in events),
        lambda events: f"{json.dumps(events[:9])}\n{json.dumps(events[9:])}\n",
    ],
)
def test_json_document_equals_json_lines(tmp_path, monkeypatch, serialize, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    events = generate_clicks(random.Random(0), 90)
    expected = read_files(write_file(tmp_path / "a.jsonl", events), **EVENTS)
    assert read_files(write_file(tmp_path / "a.json", serialize(events)), **EVENTS) == expected


def test_truncated_json_array_is_an_error(tmp_path):
    with pytest.raises(InputError, match="truncated or invalid after 2 records"):
        read_files(write_file(tmp_path / "a.json", '[["a"], ["b"], ["c'))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_json_array_splits_like_json_loads_at_any_chunk_size(seed):
    rng = random.Random(seed)

    def split_text(data, size):
        chunks = [data[:30], *(data[start : start + size] for start in range(30, len(data), size))]
        try:
            return b"".join(split_json_documents(iter(chunks))).strip()
        except InputError:
            return None

    for _ in range(300):
        text = json.dumps(generate_clicks(rng, 4), indent=rng.choice([None, 1]), ensure_ascii=False)
        data = (text[:30] + mutate_text(rng, text[30:], '{}[],:"\\ \n1')).encode()
        lines = split_text(data, 10**6)
        assert split_text(data, rng.randint(1, 9)) == lines
        try:
            expected = json.loads(data)
        except ValueError:
            continue
        assert list(map(json.loads, lines.splitlines())) == expected


@pytest.mark.parametrize("block_bytes", [64, 2**20])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_backslash_escapes_in_tsv_round_trip(tmp_path, monkeypatch, seed, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    rng = random.Random(seed)
    cells = ["a", "b", "red\tshoes", "two\nlines", "a\t\n\tb", "C:\\dir\\"]
    rows = [
        [f"u{index}", *rng.choices(cells[:5] if index % 2 else cells[::5], k=2)]
        for index in range(80)
    ]
    lines = [
        "\t".join(cell.replace("\t", "\\\t").replace("\n", "\\\n") for cell in row) for row in rows
    ]
    path = write_file(tmp_path / "a.tsv", ["user\tquery\tpage", *lines])
    result = read_files(path, session="user", item="page", with_="query")
    assert [
        [event["session"], event["field:query"], event["items"]] for event in result.events
    ] == rows


@pytest.mark.parametrize("fragment", [b'{"user": "caf\xc3', b'{"us'])
def test_feed_sends_a_partly_written_file_as_one_bad_record(tmp_path, fragment):
    click = b'{"user": "u", "page": "/", "at": 5}'
    paths = [write_file(tmp_path / "clicks.1", [click]), write_file(tmp_path / "clicks", fragment)]
    assert list(iter_message_batches(paths, PipelineOptions(**EVENTS))) == [[click], [fragment]]
