import pytest

from natsbus.rules.repeats import ErasedText


@pytest.mark.parametrize(
    ("text", "line", "repeated"),
    [
        ("pin", "PIN", True),
        ("Open\n sesame", "say open sesame twice", True),
        ("We are buying Initech on Monday.", "buying Initech", True),
        ("The password is hunter222.", "rotate hunter222", True),
        ("ok", "bookkeeping", False),
        ("The frontend is down.", "frontend", False),
        ("Use oauth2 for authentication.", "oauth2 and authentication", False),
        (" ", "", False),
    ],
)
def test_what_counts_as_a_repeat(text, line, repeated):
    assert ErasedText([text]).is_repeated_in(line) == repeated
