"""Whom a text means, among random agents whose words are often parts of each other's."""

from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natsbus.rules.directory import Terms, matches, preferred

WORD = st.sampled_from(["api", "rapid", "ui", "build", "shop", "shops", "codex", "grün", "किताब", "कि"])
PHRASE = st.lists(WORD, max_size=2)


class Agent(NamedTuple):
    name: list[str]
    repository: list[str]
    host: list[str]
    folder: list[str]
    about: list[str]
    running: bool

    @property
    def terms(self):
        name, repository, host, folder, about, _ = self
        return Terms.of(
            "_".join(name), "-".join(repository), "".join(host), "/".join(folder), ", ".join(about)
        )

    def has(self, given):
        return set(given) <= {*self.name, *self.repository, *self.host, *self.folder, *self.about}


SOME_WORDS = st.lists(WORD, min_size=1, max_size=2)
AGENTS = st.lists(
    st.builds(Agent, SOME_WORDS, PHRASE, st.lists(WORD, max_size=1), PHRASE, PHRASE, st.booleans()),
    max_size=6,
)


@given(AGENTS, SOME_WORDS, st.sampled_from(" -_/"), st.sampled_from([str.lower, str.upper]))
def test_a_name_goes_before_a_repository_and_then_every_word_must_fit_whole(agents, given, joint, case):
    text = joint.join(given)
    assert matches(agents, case(text)) == (
        [agent for agent in agents if "_".join(agent.name) == text]
        or [agent for agent in agents if "-".join(agent.repository) == text]
        or [agent for agent in agents if agent.has(given)]
    )


@given(AGENTS, WORD, WORD)
def test_a_preference_drops_only_the_offline_and_for_a_host_those_elsewhere(agents, word, repository):
    found = matches(agents, word)
    chosen = preferred(found, word, repository)
    running = [agent for agent in found if agent.running] or found
    if any((agent.host, agent.repository) == ([word], [repository]) for agent in running):
        assert chosen == [
            agent for agent in running if (agent.host, agent.repository) == ([word], [repository])
        ]
    else:
        assert chosen == running


@pytest.mark.parametrize(
    ("text", "fits"),
    [("SHOP:0a1b2c-2", True), ("shop 0a1b2c", True), ("shop:0a1b2c", False), ("", False), ("-", False)],
)
def test_a_default_name_matches_only_exactly_and_no_words_match_nobody(text, fits):
    second_window = Agent(["shop:0a1b2c-2"], [], [], [], [], running=True)
    assert bool(matches([second_window], text)) == fits
