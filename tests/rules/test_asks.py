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


def test_a_room_keeps_its_latest_open_asks_and_a_reply_can_still_name_an_older_one():
    world = World("topic")
    for name in "ab":
        world.join(name)
    seqs = []
    for _ in range(asks.KEPT + 1):
        world.do("a", messages.send, Send("", "text", to="b", type="question"), 0)
        seqs.append(world.entries[-1].seq)
        assert [ask.seq for ask in world.room.asks] == seqs[-asks.KEPT :]
    world.do("b", messages.send, Send("", "text", reply_to=seqs[0]), 0)
    assert asks.responds_to(world.entries[-1], seqs[0])
    assert [ask.seq for ask in world.room.asks] == seqs[1:]
    world.check_replay()
