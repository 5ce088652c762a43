import pytest

from deadpan.text import normalise, split_quotes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Awwww...thanks a lot", "Awwww...thanks a lot"),
        ("www... thanks", "www... thanks"),
        ("see www.example.com, then", "see URL, then"),
        ("[great idea](https://example.com/a), really", "[great idea](URL), really"),
        ("(at https://example.com/A_(b)).", "(at URL)."),
        ("HTTPS://EXAMPLE.COM/x?y=1!", "URL!"),
        ("@Acme is the best airline ever", "@user is the best airline ever"),
        ("@sam @Acme's app is great", "@user's app is great"),
        ("@sam @kim thanks a lot", "thanks a lot"),
        ("@sam is that a joke", "is that a joke"),
        ("@sam was the train late?", "was the train late?"),
        ("ask /u/sam or @kim@example.social", "ask @user or @user"),
        ("mail sam@example.com", "mail sam@example.com"),
        ("you&notice", "you&notice"),
        ("you&notice;", "you&notice;"),
        ("fish &amp; chips &#33; &#x1F643;", "fish & chips! 🙃"),
        ("don´t", "don't"),
        ("I don ’ t think so , honestly !", "I don't think so, honestly!"),
        ("half \ud83d an emoji", "half an emoji"),
        ("ｇｒｅａｔ\u200b\n\tjob", "great job"),
        ("first" + " " * 9000 + "middle" + "\u200b" * 9000 + " last", "first middle last"),
    ],
    ids=ascii,
)
def test_normalise(text, expected):
    assert normalise(text) == expected


def test_an_endless_entity_stays_text():
    assert normalise("&#" + "9" * 5000 + ";").startswith("&#999")


@pytest.mark.parametrize("filler", ["\u0301\u0316", "word ", "@a ", "http://(", "&#"], ids=ascii)
def test_only_the_ends_of_a_huge_post_are_cleaned(filler):
    cleaned = normalise(f"start {filler * 200_000} end")
    assert cleaned.startswith("start") and cleaned.endswith("end")
    assert len(cleaned) < 7000


@pytest.mark.parametrize("mark", ["> ", ">", "&gt; ", ">> ", "> > "])
def test_a_quoted_line_is_split_off(mark):
    own, quote = split_quotes(f"Well.\n{mark}that always works\r\n\nIt does not.")
    assert (normalise(own), normalise(quote)) == ("Well. It does not.", "that always works")


@pytest.mark.parametrize(
    "line", [">_<", ">.<", ">w<", "&gt;_&lt;", ">:(", ">50% agree", ">=3", "a > b"]
)
def test_what_only_looks_like_a_quote_stays(line):
    assert split_quotes(f"{line}\nsorry") == (f"{line}\nsorry", "")
