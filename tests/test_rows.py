import gzip
import json
import lzma

import pytest

from deadpan.errors import InputError
from deadpan.files.rows import read_rows

EXPECTED = [("Oh, great.", ["Late again", "Sorry"], True), ("Café is open", [], False)]
JSON_LINES = (
    '{"label": "SARCASM", "response": "Oh, great.", "context": ["Late again", "Sorry"]}\n'
    '{"label": "NOT_SARCASM", "response": "Café is open", "note": 1}\n'
)
CSV = 'response,context,label\n"Oh, great.","[""Late again"", ""Sorry""]",1\nCafé is open,,0\n'
SPREADSHEET = (
    "\ufeffMy export;;\r\n\r\n Label ;TEXT;Context;\r\n"
    'TRUE;Oh, great.;"[""Late again"", ""Sorry""]";\r\n;;;\r\nFALSE;Café is open\r\n'
)
TSV = 'text\tcontext\tlabel\nOh, great.\t["Late again", "Sorry"]\t1.00\nCafé is open\t[]\tno\n'


def seen(path):
    rows = read_rows(path)
    return [
        (r.conversation.response, [t for t in r.conversation.context if t], r.label) for r in rows
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINES.encode()),
        ("a.jsonl", ("\ufeff\n" + JSON_LINES).replace("\n", "\r\n").encode()),
        ("a.jsonl.xz", lzma.compress(JSON_LINES.encode())),
        ("a.csv", CSV.encode()),
        ("A.CSV.GZ", gzip.compress(CSV.encode(), mtime=0)),
        ("a.csv", SPREADSHEET.encode()),
        ("a.tsv", TSV.encode()),
        ("export.txt", TSV.encode()),
        ("a.json", json.dumps(list(map(json.loads, JSON_LINES.splitlines())), indent=1).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_reads_the_same(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert seen(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSON_LINES + '{"response": "cut', "line 3: not JSON"),
        ("a.jsonl", JSON_LINES + "[7]", "line 3, item 1: each row must be a JSON object"),
        ("a.jsonl", '{"response": "a", "label": "maybe"}', "line 1: unknown label 'maybe'"),
        ("a.jsonl", '{"response": "a", "label": null}', "line 1: no label"),
        ("a.jsonl", '{"response": 5, "label": 1}', "line 1: response: Input should be"),
        ("a.jsonl", '{"response": "a", "contxt": [], "label": 1}', "'contxt' would be ignored"),
        ("a.jsonl", "\n", "has no rows"),
        ("a.jsonl.xz", "plain", "Cannot read"),
        (
            "a.csv",
            'text,label\n"two\nlines",1\nOh, great,1\n',
            "line 4: more cells than the header",
        ),
        ("a.csv", 'text,label\n"never closed,1\nb,0\n', "line 2: a quote is not closed"),
        ("a.csv", "text,context,label\na,\"['b']\",1\n", "line 2: context must be plain text or"),
        ("a.csv", "body,label\na,1\n", "no header row: no column is named response or text"),
        ("a.csv", CSV, "not UTF-8"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_names_the_line_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, "cp1252" if content == CSV else "utf-8")
    with pytest.raises(InputError, match=message) as caught:
        read_rows(tmp_path / name)
    assert name in str(caught.value)
