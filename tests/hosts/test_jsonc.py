import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from natsbus.hosts.config import jsonc

words = st.sampled_from(["a", "b", "é", "//", "/*", ",}", '"', "\\", ""])
values = st.recursive(
    words | st.integers(2, 4) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
trees = st.dictionaries(words, values, max_size=3)
gaps = st.sampled_from(["", "", " ", "\n  ", "\r\n\t", ' /* note, "} */ ', " // note ],\n"])


def spell(draw, value):
    """With comments, gaps and trailing commas wherever they may stand."""
    if not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}{draw(gaps)}:{spell(draw, item)}" for key, item in value.items()]
    else:
        parts = [spell(draw, item) for item in value]
    inside = ",".join(draw(gaps) + part + draw(gaps) for part in parts)
    inside += "," * (bool(parts) and draw(st.booleans())) + draw(gaps)
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


@settings(max_examples=150)
@given(trees, trees, st.data())
def test_any_text_can_be_rewritten_to_any_settings(old, new, data):
    text = spell(data.draw, old)
    assert jsonc.parse(text) == old
    assert jsonc.parse(jsonc.rewrite(text, new)) == new


@settings(max_examples=150)
@given(trees, values, st.data())
def test_adding_a_key_and_removing_it_keeps_all_but_white_space(old, value, data):
    text = spell(data.draw, old)
    back = jsonc.rewrite(jsonc.rewrite(text, old | {"natsbus": value}), old)
    assert re.sub(r"\s", "", back) == re.sub(r"\s", "", text)
    assert jsonc.parse(back) == old
