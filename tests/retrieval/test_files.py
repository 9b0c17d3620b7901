import gzip

import pytest

from scratchlm.errors import InputError, ScratchlmWarning, TooLargeError
from scratchlm.retrieval import Hit, read_documents, trec_run
from scratchlm.retrieval.files import read_list

GOOD = '{"_id": "a", "text": "one"}\n'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def test_a_line_is_a_document_whose_id_is_its_number(tmp_path):
    path = write(tmp_path / "d.txt", "\ufeff{one}\r\n\r\ntwo\tparts\u2028here")
    assert read_documents(path) == {"1": "{one}", "3": "two\tparts\u2028here"}


@pytest.mark.parametrize("name", ["c.jsonl", "c.JSONL.gz", "c.txt"])
def test_json_lines(tmp_path, name):
    text = (
        '\ufeff\n{"_id": "a", "title": "T", "text": "one", "metadata": {}}\r\n'
        '{"id": 7, "title": null, "text": 12}\n{"_id": "empty", "text": null}'
    )
    expected = {"a": "T\n\none", "7": "12", "empty": ""}
    assert read_documents(write(tmp_path / name, text)) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"_id": "b", "text": "two"', "malformed JSON"),
        pytest.param("[" * 200_000, "JSON may be nested", id="deep"),
        ('["b", "two"]', "not an object"),
        ('{"text": "two"}', "there is no id"),
        ('{"_id": true, "text": "two"}', "there is no id"),
        ('{"_id": " ", "text": "two"}', "the id is empty"),
        ('{"_id": "b", "body": "two"}', "there is no field 'text': choose among '_id', 'body'"),
        ('{"_id": "b", "text": ["two"]}', "the field 'text' is not a string"),
        (GOOD, "the id 'a' is also on line 1"),
    ],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"c.jsonl, line 3: {cause}"):
        read_documents(write(tmp_path / "c.jsonl", f"{GOOD}\n{line}"))


def test_tab_separated_ids(tmp_path):
    assert read_documents(write(tmp_path / "q.tsv.gz", "q9\tone\ttwo\n")) == {"q9": "one\ttwo"}
    with pytest.raises(InputError, match="line 2: there is no id"):
        read_documents(write(tmp_path / "q.tsv", "1\tone\n2 two\n"))


def test_a_folder(tmp_path):
    files = {
        "b c.txt": "one\r\ntwo\n",
        "a/x.md.gz": "deep",
        "empty": "",
        ".git/x": "\0",
        "p.PDF": "\0",
    }
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.warns(ScratchlmWarning, match="1 of the files as not text .*p.PDF"):
        documents = read_documents(tmp_path)
    assert list(documents.items()) == [
        ("a/x.md.gz", "deep"),
        ("b c.txt", "one\ntwo"),
        ("empty", ""),
    ]


def test_what_holds_no_documents_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no text files"):
        read_documents(tmp_path)
    with pytest.raises(InputError, match="is empty"):
        read_documents(write(tmp_path / "blank.txt", " \n\n"))
    (tmp_path / "old.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(InputError, match=r"old\.txt is not utf-8"):
        read_documents(tmp_path)
    assert read_documents(tmp_path, encoding="cp1252")["old.txt"] == "café"
    write(tmp_path / "queries.jsonl", GOOD)
    with pytest.raises(InputError, match="BEIR data set: name the file"):
        read_documents(write(tmp_path / "corpus.jsonl", GOOD).parent)


def test_a_list(tmp_path):
    path = write(tmp_path / "l.txt", '# food\n ice cream \r\n\n"pie", c# # why\n')
    assert read_list(path) == ["ice cream", "pie", "c#"]
    with pytest.raises(InputError, match="is empty"):
        read_list(write(path, "# nothing\n"))


def test_a_run_has_six_columns_whatever_the_ids():
    hits = [Hit("my notes\u00a0\n.txt", -1 / 3), Hit("100%25", -2.0)]
    assert list(trec_run([("q 1", hits), ("q2", [])], "a b")) == [
        "q%201 Q0 my%20notes%C2%A0%0A.txt 1 -0.3333333333333333 a%20b",
        "q%201 Q0 100%25 2 -2.0 a%20b",
    ]
    with pytest.raises(InputError, match="rename one"):
        list(trec_run([("1", [Hit("a b", 0), Hit("a%20b", 0)])]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "51\tred fox\n\n7\told, dog\n"),
        ("q.txt", "id\ttext\n51\tred fox\n7\told, dog\n"),
        ("q.tsv", '"51"\t"red fox"\r\n"7"\t"old, dog"\r\n'),
        ("q.tsv", "text\tqid\nred fox\t51\nold, dog\t7\n"),
        ("q.tsv", "Queries\n\ndocid\tquery\n51\tred fox\n7\told, dog\n"),
        ("q.txt", '51,red fox\n7,"old, dog"\n'),
        ("q.csv", 'ID,Text\n51,red fox\n7,"old, dog"\n'),
        ("q.jsonl", '{"id": 51, "contents": "red fox"}\n{"id": "7", "contents": "old, dog"}'),
        (
            "topics",
            "<top>\n<num> Number: 51\n<title> red fox\n\n<desc> Description:\nFoxes.\n</top>\n"
            "<top><num>7</num><title>old, dog</title></top>",
        ),
        (
            "d.txt",
            "<DOC>\n<DOCNO> 51 </DOCNO>\n<TEXT>red fox</TEXT>\n</DOC>\n"
            "<DOC><DOCNO>7</DOCNO>old, dog",
        ),
    ],
)
def test_every_layout_gives_the_same_ids(tmp_path, name, text):
    assert read_documents(write(tmp_path / name, text)) == {"51": "red fox", "7": "old, dog"}


def test_words_before_tabs_are_not_ids(tmp_path):
    path = write(tmp_path / "d.txt", "dog\tHund\ncat\tKatze\n")
    assert read_documents(path) == {"1": "dog\tHund", "2": "cat\tKatze"}


def test_a_header_of_other_names_is_no_document(tmp_path):
    path = write(tmp_path / "q.tsv", "docid\tbody\n51\tred fox\n7\tdog\n")
    with pytest.raises(InputError, match="'docid', 'body' looks like a header"):
        read_documents(path)
    assert read_documents(path, field="body") == {"51": "red fox", "7": "dog"}
    with pytest.raises(InputError, match="looks like a header"):
        read_documents(write(tmp_path / "q.csv", "Post no.,Full body\n51,red fox\n7,dog\n"))


def test_a_field_of_the_users_choice(tmp_path):
    path = write(tmp_path / "d.txt", '{"body": "one"}\n{"body": "two\\nlines"}\n')
    assert read_documents(path, field="body") == {"1": "one", "2": "two\nlines"}
    with pytest.raises(InputError, match="choose among 'body'"):
        read_documents(path)


def test_several_files_and_a_folder_of_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.jsonl": GOOD, "b.jsonl.gz": '{"text": "two"}', "d.txt": "3"}
    for name, text in files.items():
        write(tmp_path / "all" / name, text)
    expected = {"a": "one", "b.jsonl.gz:1": "two", "d.txt": "3"}
    assert read_documents("all") == expected
    assert read_documents(["all/a.jsonl", "all/d.txt"]) == {"a": "one", "all/d.txt:1": "3"}
    with pytest.raises(InputError, match=r"'a' is also on line 1 of all.a\.jsonl"):
        read_documents(["all", write(tmp_path / "again.jsonl", GOOD)])


@pytest.mark.parametrize("name", ["d.txt", "d.txt.gz", "d.jsonl"])
def test_too_large_a_text_is_refused_before_its_end(tmp_path, monkeypatch, name):
    monkeypatch.setattr("scratchlm._support.machine.memory_limit", lambda: 8000)
    line = '{"text": "some words"}\n' if name == "d.jsonl" else "some words\n"
    with pytest.raises(TooLargeError, match="in parts"):
        read_documents(write(tmp_path / name, line * 2000 + "\0"))


def test_a_list_of_records(tmp_path):
    assert read_list(write(tmp_path / "l.csv", "text,count\nice cream,3\n")) == ["ice cream"]
    assert read_list(write(tmp_path / "l.jsonl", GOOD)) == ["one"]
