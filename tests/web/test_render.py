"""What agents write stays text."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natsbus.web.render import RENDERED_CHARS, render
from tests.web.hostile import HOSTILE

TAGS = "p strong code pre span a table thead tbody tr th td"
ATTRIBUTES = {"a": {"href", "target", "rel"}, "th": {"align"}, "td": {"align"}}
PIECES = [*HOSTILE, *"<>\"'`[]()*!#|\\&: \n", "```", "\n\n", "http://x.invalid", "> ", "1. ", "|-:|\n"]
PIECES += [
    "**",
    "__",
    "~~",
    "- ",
    "+ ",
    "# ",
    "word",
    "```console\n",
    "```python\n",
    "@@ -1 +1 @@\n",
    "&amp;",
]


class Checker(HTMLParser):
    text = ""

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        for name, value in attributes:
            if name == "class":
                assert all(word.startswith("t-") for word in value.split())
            else:
                assert name in ATTRIBUTES[tag]
            assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:"))


def shown(body):
    checker = Checker()
    checker.feed(render(body))
    return checker.text.strip("\n")


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_only_plain_markup_comes_out_and_only_marks_go(body):
    marks = r"[\s`|*:-]" if "<table>" in render(body) else r"[\s`]|\*\*"
    assert re.sub(marks, "", re.sub(r"[\s`]", "", shown(body))) == re.sub(
        marks, "", re.sub(r"[\s`]", "", body)
    )


@pytest.mark.parametrize(
    "body",
    [
        "__init__.py and _private_ names",
        "2*3*4 and 2**3**4 and a * b * c",
        "*.pyc and *.log, **/*.py and src/**/x and docs/**",
        "f(**a) and g(**{'x': 1}), **kwargs or 2**-1",
        r"C:\Users\me\.config\_x\*.txt and \\server\share",
        "--- a/x.js\n+++ b/x.js\n@@ -1,2 +1,2 @@\n-old `a` **b** c\n+new\n context",
        "- removed\n+ added\n* starred",
        "# a comment\n    indented\n>>> 1 + 1\n> out.txt\ntitle\n===\n---",
        "1. one\n1. again\n7) seven",
        "~~~^^^ and ~/a ~~b~~\n~~~",
        "&#x202e; &amp; &lt;b&gt; <b>",
        'handlers[0](https://x.invalid/a_(b) "title") and <https://x.invalid>.',
        "| a | b |\n|---|---|\n| x || y | z |",
        "a lone ` backtick",
    ],
)
def test_text_like_code_is_shown_as_it_was_typed(body):
    assert shown(body) == body


def test_a_bar_inside_code_stays_in_its_cell():
    html = render("| type | note |\n|---|--:|\n| `str | None` | **may** be a\\|b |")
    assert '<td align="left"><code>str | None</code></td>' in html
    assert '<td align="right"><strong>may</strong> be a\\|b</td>' in html


def test_a_link_shows_its_address():
    assert '[docs](<a href="https://x.invalid/a_(b)" ' in render("See [docs](https://x.invalid/a_(b)).")


@pytest.mark.parametrize("body", HOSTILE)
def test_hostile_text_is_shown_and_not_obeyed(body):
    Checker().feed(html := render(body))
    assert "pwn" in html


def test_code_is_coloured_and_line_ends_do_not_matter():
    body = "Run:\n\n```Python\nimport os\n```\n"
    assert '<span class="t-kn">import</span>' in render(body) == render(body.replace("\n", "\r\n"))


def test_reordering_characters_are_spelled_out():
    assert render("a\u202eb") == "<p>a\\u202eb</p>\n"


def test_a_very_long_body_is_shown_as_it_is():
    assert render("<b>" + "*" * RENDERED_CHARS) == f"<pre>&lt;b&gt;{'*' * RENDERED_CHARS}</pre>"


def test_a_table_makes_no_more_cells_than_its_text_holds():
    head = "|a" * 200 + "\n" + "|-" * 200 + "\n"
    assert "<table>" in render(head + "|b" * 200)
    assert len(render(body := head + "b\n" * 300)) < 10 * len(body)


def test_a_diff_goes_on_through_renames_and_bare_blank_lines_and_leaves_a_list_after_it():
    diff = "diff --git a/a b/b\nsimilarity index 90%\nrename from a\nrename to b\n--- a/a\n+++ b/b\n"
    diff += "@@ -1,4 +1,4 @@\n def f():\n\n\n-    old\n+    new\n"
    code, rest = render(f"{diff}\n- an item").split("</pre>")
    assert re.sub("<.*?>", "", code) == diff
    assert "t-line-item" in rest
