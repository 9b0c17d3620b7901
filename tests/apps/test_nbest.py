import pytest

from scratchlm.apps import read_nbest
from scratchlm.apps.nbest import read_references
from scratchlm.errors import InputError


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    "text",
    [
        '0\t-1.5\tyes, "no"\n1\t2\t\n',
        'Dev lists\t\t\n\t\t\n0\t-1.5\tyes, "no"\n1\t2\t\n',
        '0 -1.5 yes, "no"\n1 2',
        '\ufeffid\tscore\ttext\r\n\r\n0\t−1.5\tyes, "no"\t\r\n\t\t\r\n1\t2e0\t\r\n',
        '0\t-1.5\t"yes, ""no"""\n"1"\t"2"\t""\n',
        'id,score,text\n0,-1.5,"yes, ""no"""\n1,2,\n',
        ' Text , note , ID , score \n"yes, ""no""",x,0,-1.5,\n,,1,2,\n',
        'Lists,,\nid,score,text\n0,-1.5,"yes, ""no"""\n1,2,\nTotal,0.5,\n',
        '"0";"-1,5";"yes, ""no"""\n1;2;\n',
        '0 ||| yes, "no"  ||| LM0= -7 TM0= 1 2 ||| -1.5 ||| 0-0\n1 |||  ||| LM0= 0 ||| 2\n',
    ],
)
def test_layouts(file, text):
    assert read_nbest(file(text)) == [("0", -1.5, 'yes, "no"'), ("1", 2, "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "no hypothesis"),
        ("id\tscore\ttext\n", "no hypothesis"),
        ("u1\t1\ta\nu1\n", "line 2: column 2 is missing"),
        ("0 ||| a ||| 1\n", "line 1: a column is missing"),
        ("u1\thello\t-1\n", "line 1: the score is 'hello'"),
        ("u1\t-1,500\ta\n", "the score is '-1,500'"),
        ("u1\tnan\ta\n", "the score is 'nan'"),
        ("u1\t-1\t-2\ta\n", "4 columns, not 3"),
        ("u1,-1,5,a\n", "4 columns, not 3"),
        ("u1\t-1\nu1\t-2\n", "no hypothesis with any text"),
    ],
)
def test_mistakes(file, text, message):
    with pytest.raises(InputError, match=message):
        read_nbest(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "1 cat\nb, c\nd\n",
        "1 cat\n\nb, c\nd\n\n",
        "2\td\n0\t1 cat\n1\tb, c\n9\tunused\n",
        "0 1 cat\n1 b, c\n2 d\n",
        'id,text\n0,1 cat\n1,"b, c"\n2,d\n',
    ],
)
def test_references(file, text):
    assert read_references(file(text), ["0", "1", "2"]) == {"0": "1 cat", "1": "b, c", "2": "d"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n", "1 references for 2 lists"),
        ("u1 a\nu1 b\nu2 c\n", "line 2: 'u1' has a second reference"),
        ("u1\ta\tb\nu2\tc\n", "line 1: the row has 3 columns"),
    ],
)
def test_references_that_do_not_fit(file, text, message):
    with pytest.raises(InputError, match=message):
        read_references(file(text), ["u1", "u2"])


def test_a_spreadsheets_line_break_inside_a_hypothesis(tmp_path):
    (tmp_path / "n.csv").write_text('sep=,\nid,score,text\nu1,-1,"two\nlines"\n')
    assert read_nbest(tmp_path / "n.csv") == [("u1", -1, "two\nlines")]
