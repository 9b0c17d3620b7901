import csv
import gzip
import io
import json

import pytest
from hypothesis import given, strategies as st

from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.text.compression import compress
from scratchlm.text.documents import iter_documents, iter_texts
from scratchlm.text.files import read_lines, split_lines
from scratchlm.text.tables import tsv_rows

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


def texts(paths, field=None):
    return [document.text for document in iter_documents(paths, field)]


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
        ("a.tsv", table(delimiter="\t")),
        ("a.tsv.gz", table(delimiter="\t", quoting=csv.QUOTE_ALL)),
    ],
)
def test_every_container_gives_the_same_records(tmp_path, name, content):
    path = write(tmp_path, name, content)
    assert [document.fields for document in iter_documents(path)] == RECORDS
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


def test_zstandard_is_read_across_frames_and_never_in_part(tmp_path):
    pytest.importorskip("zstandard")
    frame = compress(JSON_LINES.encode() * 300, "a.zst")
    assert texts(write(tmp_path, "a.jsonl.zst", frame * 2)) == TEXTS * 600
    for damaged in (frame[:-3], frame + frame[:-3], b"plain"):
        with pytest.raises(InputError, match="cannot read"):
            texts(write(tmp_path, "a.jsonl.zst", damaged))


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


def test_a_table_with_no_text_column_is_lines_unless_a_field_is_chosen(tmp_path):
    path = write(tmp_path, "a.tsv", "id\tBody\n1\tone\n")
    with pytest.warns(ScratchlmWarning, match=r"'id', 'Body'.*read as lines"):
        assert texts(path) == ["id\tBody", "1\tone"]
    with pytest.raises(InputError, match=r"no column 'text'.*'id', 'Body'"):
        texts(path, "text")
    assert texts(path, "body") == texts(path, ("text", "body")) == ["one"]


def test_plain_text_that_starts_with_the_word_text_is_plain(tmp_path):
    assert texts(write(tmp_path, "a.txt", "text\n\nmore\n")) == ["text", "", "more"]


def test_a_folder_is_read_in_order_without_its_binary_and_hidden_files(tmp_path):
    (tmp_path / "b").mkdir()
    for name, content in [("c.txt", "last"), ("b/a.jsonl", JSON_LINES), (".x", "hidden")]:
        write(tmp_path, name, content)
    write(tmp_path, "a.dat", b"\xff\0\1")
    with pytest.warns(ScratchlmWarning, match=r"left out 1 .*a.dat"):
        assert texts([tmp_path, tmp_path / ".x"]) == [*TEXTS, "last", "hidden"]


def test_a_stray_carriage_return_ends_no_line(tmp_path):
    content = "a\rb\r\nc\r\r\nd\re\n"
    with pytest.warns(ScratchlmWarning, match="line 1: a carriage return"):
        assert list(read_lines(write(tmp_path, "a.txt", content))) == ["a b", "c", "d e"]
    assert split_lines(content) == ["a b", "c", "d e"]
    assert split_lines("a\r\rb\r") == ["a", "", "b"]


@given(st.lists(st.lists(st.text('ab ,"\n', min_size=1), min_size=2, max_size=3), min_size=1))
def test_tab_separated_rows_agree_with_the_csv_module(rows):
    rows = [[f"x{cell}" for cell in row] for row in rows]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        lines = split_lines(table(rows, delimiter="\t", quoting=quoting))
        assert [row.cells for row in tsv_rows(lines)] == rows


def test_quotes_that_no_spreadsheet_wrote_are_text():
    lines = ['1\t"Open, she said', '2\tand shut"', '3\t"Yes"', '4\t"More', "5\tend"]
    assert ["\t".join(row.cells) for row in tsv_rows(lines)] == lines
    assert next(tsv_rows(['1\t"Excel, too"', "2\tplain"])).cells == ["1", "Excel, too"]
