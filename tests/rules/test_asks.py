"""Random questions and replies, judged against a plain model of which reply is whose answer."""

from hypothesis import given
from hypothesis import strategies as st

from natsbus.protocol.ops.talk import Send
from natsbus.rules import asks, members, messages
from tests.rules.world import World

NAMES = st.sampled_from("abc")
STEPS = st.tuples(
    st.sampled_from(["ask", "name", "address", "chat", "leave"]), NAMES, NAMES, st.integers(0, 9)
)


@given(st.lists(STEPS, max_size=30))
def test_a_reply_answers_the_question_that_it_names_or_else_the_oldest_of_its_recipient(steps):
    world, owed = World("topic"), []  # of (seq, asker, agent)

    def send(sender, **fields):
        world.do(sender, messages.send, Send("", "text", **fields), 0)
        return world.entries[-1]

    for step, one, other, number in steps:
        for name in "abc":
            world.join(name)
        mine = [ask for ask in owed if ask[2] == one]
        if step == "ask" and one != other:
            entry = send(one, to=other, type="question")
            assert not entry.question  # it settles nothing that its sender has not read
            owed.append((entry.seq, one, other))
        elif step == "name" and mine:
            ask = mine[number % len(mine)]
            entry = send(one, reply_to=ask[0])
            assert [each for each in mine if asks.responds_to(entry, each[0])] == [ask]
            owed.remove(ask)
        elif step == "address":
            entry, oldest = send(one, to=other), [ask for ask in mine if ask[1] == other][:1]
            assert [each for each in mine if asks.responds_to(entry, each[0])] == oldest
            owed = [ask for ask in owed if ask not in oldest]
        elif step == "chat":
            entry = send(one)
            assert not any(asks.responds_to(entry, ask[0]) for ask in owed)
        elif step == "leave":
            world.do(one, members.leave)
            owed = [ask for ask in owed if one not in ask[1:]]
        assert [(ask.seq, ask.asker, ask.agent) for ask in world.room.asks] == owed
    world.check_replay()
