import csv
import gzip
import io
import json

import pytest
from hypothesis import given, strategies as st

from scratchlm.errors import InputError, ScratchlmWarning, SettingsError
from scratchlm.text.compression import compress
from scratchlm.text.documents import iter_documents, iter_texts, read_records
from scratchlm.text.files import read_lines, split_lines
from scratchlm.text.pairs import read_pairs
from scratchlm.text.tables import split_rows

TEXTS = ['He said "no", twice.', "two\nlines", "café; crème", '"Quoted"']
RECORDS = [{"id": f"d{i}", "text": text} for i, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def table(rows=None, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows or [RECORDS[0], *map(dict.values, RECORDS)])
    return out.getvalue()


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else compress(content.encode(), name))
    return path


def texts(paths, field=None, format=None):
    return [document.text for document in iter_documents(paths, field, format=format)]


def fields(path):
    return [record.fields for record in read_records(path, ["text"])]


@pytest.fixture
def piped(tmp_path, monkeypatch):
    def read(content, *options):
        with write(tmp_path, "piped", content).open() as file:
            monkeypatch.setattr("sys.stdin", file)
            return texts("-", *options)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINES),
        ("a.JSONL.gz", "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl.bz2", JSON_LINES),
        ("a.jsonl.xz", JSON_LINES),
        ("no-suffix", JSON_LINES),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.csv", table()),
        ("a.csv", "\ufeff,\r\n" + table().replace("\r\n", ",,\r\n") + ",,,\r\n"),
        ("a.csv", table(delimiter=";")),
        ("a.csv", "sep=;\n" + table(delimiter=";", quoting=csv.QUOTE_ALL)),
        ("a.csv", "Notes; May,\n,\n" + table()),
        ("a.csv", "My notes, and more\n" + "\n" * 100 + table(delimiter=";") + "Total;\n"),
        ("a.csv", "# Exported: May 1, 2020\n# By: me\n" + table()),
        ("a.txt", "Notes\n" + table(delimiter="\t")),
        ("a.csv", "Details,Values\n" + table()),
        ("no-suffix", table()),
        ("a.tsv", table(delimiter="\t")),
        ("a.tsv.gz", table(delimiter="\t", quoting=csv.QUOTE_ALL)),
    ],
)
def test_every_container_gives_the_same_records(tmp_path, name, content):
    path = write(tmp_path, name, content)
    assert fields(path) == RECORDS
    assert texts(path, "id") == ["d0", "d1", "d2", "d3"]
    assert list(iter_texts(path))[1] == ["two", "lines"]


def test_parquet(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist([*RECORDS, {}]), tmp_path / "a.parquet")
    assert texts(tmp_path) == [*TEXTS, ""]
    with pytest.raises(InputError, match=r"row 1: there is no field 'body'.*'id', 'text'"):
        texts(tmp_path, "body")
    with pytest.raises(InputError, match="as Parquet"):
        texts(write(tmp_path, "b.parquet", "plain"))


def test_parquet_reads_only_what_is_used_and_verifies_it(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    path, columns = tmp_path / "a.parquet", {"text": ["right"], "meta": [{"note": "other"}]}
    plain = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    parquet.write_table(arrow.table(columns), path, **plain)
    assert texts(path, "meta.note") == ["other"]
    path.write_bytes(path.read_bytes().replace(b"other", b"otter"))
    assert texts(path) == ["right"]
    with pytest.raises(InputError, match="checksum"):
        texts(path, "meta.note")


def test_parquets_times_are_text_at_any_depth(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    time, spelt = arrow.timestamp("ns"), "1970-01-01 00:00:00.000000001"
    columns = {
        "text": ["a"],
        "list": arrow.array([[{"at": 1}]], arrow.list_(arrow.struct({"at": time}))),
        "map": arrow.array([[("at", 1)]], arrow.map_(arrow.string(), time)),
        "far": arrow.array([10**16], arrow.timestamp("ms")),
    }
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    [row] = fields(tmp_path)
    assert (row["list"], row["map"]) == ([{"at": spelt}], [("at", spelt)])
    assert isinstance(row["far"], str)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_gives_every_stream_or_an_error(tmp_path, suffix):
    pytest.importorskip("zstandard" if suffix == "zst" else "lzma")
    name = f"a.jsonl.{suffix}"
    stream = compress(JSON_LINES.encode() * 30, name)
    assert texts(write(tmp_path, name, (stream + bytes(200)) * 2 + stream)) == TEXTS * 90
    for damaged in (stream[:-3], stream + stream[:-3], stream + b"?" + stream[1:], b"plain"):
        with pytest.raises(InputError, match="cannot read"):
            texts(write(tmp_path, name, damaged))


def test_a_record_knows_the_line_on_which_it_starts(tmp_path):
    for name, content in [("a.csv", table()), ("a.tsv", table(delimiter="\t"))]:
        assert [each.line for each in iter_documents(write(tmp_path, name, content))] == [
            2,
            3,
            5,
            6,
        ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"body": "x", "url": 1}', "line 1: there is no field 'text'.*'body', 'url'"),
        ("a.jsonl", '{"text": "x"}\n\n{"text": ', "line 3: malformed JSON"),
        ("a.jsonl", '{"text": "x"}\n["x"]', "line 2: not an object"),
        ("a.jsonl", '{"text": "x"}\n{"text": 5}', "line 2: the field 'text' is not a string"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", "line 3: the row has 3 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: malformed CSV"),
        ("a.csv", "Notes,\nid,body\n1,a\n", "line 2: there is no field 'text'.*'id', 'body'"),
        ("a.csv", "name,kind\na,text\nb,image\n", "line 1: there is no field 'text'"),
        ("a.txt", '{"body": "x"}', "there is no field 'text'"),
        ("a.json", '[{"text": "x"}, {}]', "item 2: there is no field"),
        ("a.csv", "text,text\na,b\n", "two columns"),
        ("a.tsv", "id\ttext\n1\n", "line 2: the row has 1 cells"),
        ("a.txt", gzip.compress(b"text", mtime=0), "is binary"),
        ("a.bin", b"mmap lm http://kheafield.com/code format version 5\n\0\xff", "ARPA"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        texts(write(tmp_path, name, content))
    assert name in str(caught.value)
    assert "cp1252" not in str(caught.value)


def test_the_format_reads_a_table_as_lines_and_a_number_is_a_column(tmp_path):
    path = write(tmp_path, "a.tsv", "id\tBody\n1\tone\n")
    assert texts(path, format="text") == ["id\tBody", "1\tone"]
    assert (texts(path, "body"), texts(path, "2")) == (["one"], ["Body", "one"])
    assert texts(write(tmp_path, "pandas.csv", "0,1\na,b\n"), "1") == ["b"]
    with pytest.raises(SettingsError, match="one of text, jsonl"):
        texts(path, format="xlsx")


def test_piped_records_are_never_prose(piped):
    assert piped(JSON_LINES) == piped(table()) == piped(json.dumps(RECORDS, indent=1)) == TEXTS
    assert piped("text\na\n", None, "csv") == ["a"]
    assert piped("It has audio, text, images\na, b, c\n")[1] == "a, b, c"
    assert piped("id, text\n1,a\n") == ["a"]
    with pytest.raises(InputError, match="line 1: malformed JSON"):
        piped(f"```json\n{JSON_LINES}```")
    for content in ('{"id": 1, "body": "x"}', "id,body\n1,x\n"):
        with pytest.raises(InputError, match=r"standard input, line 1: .* 'id', 'body'"):
            piped(content)


def test_a_row_of_totals_is_not_data(tmp_path):
    content = "text,count\nTotal,1\nb,2\nTotal,3\n,\n"
    assert texts(write(tmp_path, "a.csv", content)) == ["Total", "b"]
    assert texts(write(tmp_path, "a.csv", "text\na\nTotal\n")) == ["a", "Total"]


def test_half_a_surrogate_pair_is_a_replacement_character(tmp_path):
    written = ["a\ud83d", "\U0001f600\ude00", "\\ud83d"]
    path = write(tmp_path, "a.jsonl", "\n".join(json.dumps({"text": text}) for text in written))
    assert texts(path) == ["a\ufffd", "\U0001f600\ufffd", "\\ud83d"]


def test_the_limits(tmp_path, monkeypatch):
    def nested(depth):
        return write(tmp_path, "a.jsonl", f'{{"text": "a", "x": {"[" * depth}{"]" * depth}}}')

    def wide(width):
        header = "".join(f",c{i}" for i in range(width - 1))
        return write(tmp_path, "a.csv", f"text{header}\na{',' * (width - 1)}")

    assert texts(nested(99)) == texts(wide(20_000)) == ["a"]
    for depth in (100, 100_000):
        with pytest.raises(InputError, match=r"line 1: .* 100 levels"):
            texts(nested(depth))
    with pytest.raises(InputError, match=r"line 1: .* 20,000 columns"):
        texts(wide(20_001))
    with pytest.raises(InputError, match="line 2: a record may have 16,000,000"):
        texts(write(tmp_path, "a.txt", "a\n" + "b" * 16_000_001))
    monkeypatch.setattr("scratchlm.text.files.MAX_LINE", 10)
    with pytest.raises(InputError, match="line 1: a line may have 10 "):
        list(read_lines(write(tmp_path, "a.txt", "b" * 11)))


def test_plain_text_that_starts_with_the_word_text_is_plain(tmp_path):
    assert texts(write(tmp_path, "a.txt", "text\n\nmore\n")) == ["text", "", "more"]
    assert texts(write(tmp_path, "a.py", "f(a,text,b)\ng()\n")) == ["f(a,text,b)", "g()"]


def test_a_folder_is_its_data_in_order(tmp_path):
    scored = json.dumps({"text": "old", "log_prob": -1, "oov": 0, "bits_per_byte": 1})
    data = {"c.txt": "last", "b/a.jsonl": JSON_LINES, "scores/a.jsonl.gz": scored}
    others = dict.fromkeys([".x", "_temporary/a.txt", "README.md", "m.npz"], "other")
    for name, content in (data | others).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path, name, content)
    with pytest.warns(ScratchlmWarning, match=r"left out 2 .*m.npz"):
        assert texts([tmp_path, tmp_path / ".x"]) == [*TEXTS, "last", "other"]
    assert texts(tmp_path / "scores") == ["old"]
    write(tmp_path, "b/b.jsonl", bytes(100))
    with pytest.raises(InputError, match=r"b\.jsonl is binary"):
        texts(tmp_path / "b")


def test_a_stray_carriage_return_ends_no_line(tmp_path):
    content = "a\rb\r\nc\r\r\nd\re\n"
    assert list(read_lines(write(tmp_path, "a.txt", content))) == ["a b", "c", "d e"]
    assert split_lines(content) == ["a b", "c", "d e"]
    assert split_lines("a\r\rb\r") == ["a", "", "b"]


@given(
    st.lists(st.lists(st.text('ab ,;"\r\n'), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_cell_arrives_as_the_csv_module_wrote_it(tmp_path_factory, rows, separator, quoting):
    rows = [[cell, f"x{text}"] for cell, text in rows]
    content = table([["other", "text"], *rows], delimiter=separator, quoting=quoting)
    path = write(tmp_path_factory.getbasetemp(), "a.tsv" if separator == "\t" else "a.csv", content)
    assert [list(row.values()) for row in fields(path)] == rows


def test_quotes_that_no_spreadsheet_wrote_are_text():
    lines = ['1\t"Open, she said', '2\tand shut"', '3\t"Yes," he said', '4\t"More', "5\tend"]
    rows = split_rows((f"{line}\n" for line in lines), "\t", "")
    assert [(row.line, "\t".join(row.cells)) for row in rows] == list(enumerate(lines, 1))


def test_the_header_of_pairs_is_never_a_pair(tmp_path):
    def pairs(top, field=None):
        path = write(tmp_path, "a.tsv", f"{top}ja\tyes\nnein\tno\n")
        return [pair[:2] for pair in read_pairs(path, field=field)]

    right = [("ja", "yes"), ("nein", "no")]
    assert (
        pairs("") == pairs("Words\t\n\t\nSource\tTarget\n") == pairs("de\ten\n", "de,en") == right
    )
    assert pairs("de\ten\n", "1,2") == [("de", "en"), *right]
    for top in ("de\ten\n", "Words\t\nGerman text\tEnglish text\n"):
        with pytest.raises(InputError, match="looks like a header"):
            pairs(top)
    with pytest.raises(InputError, match="line 1: 'Suomi', 'Norsk' looks like a header"):
        list(read_pairs(write(tmp_path, "a.tsv", "Suomi\tNorsk\n" + "a b\tc d\n" * 3)))
