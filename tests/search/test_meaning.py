from importlib.util import find_spec

import pytest

from natsbus.protocol.ops.search import Search
from tests.support.rooms import gather_in
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

BODIES = [
    "Users are signed out after an hour because the session credential expires.",
    "The button on the pricing page should be a darker shade of blue.",
    "Postgres queries crawl since the orders table has no index. See ERR_4471.",
    "Minutes of the planning meeting follow. " * 70 + "The dog needs to see the vet about its paw. " * 12,
]


async def filled(hub):
    room, ann = await gather_in(hub, "ann", kind="topic")
    for body in BODIES:
        await ann.send(room, body)
    return room, ann


async def settled(bus, query, **options):
    async def answer():
        found = await bus.call(Search(query, **options))
        return not (found.partial or "still being" in found.fell_back) and found

    return await until(answer, 200)


@pytest.fixture
def model():
    hub = pytest.importorskip("huggingface_hub", reason="needs the semantic extra")
    from natsbus.search.model import DEFAULT, FILES

    try:
        return hub.snapshot_download(DEFAULT, allow_patterns=FILES)
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")


@pytest.mark.slow
async def test_with_no_model_the_modes_say_that_they_fell_back(hubs, tmp_path):
    _, ann = await filled(await hubs(embedding_model=str(tmp_path / "absent")))
    for mode in ("semantic", "hybrid"):
        found = await settled(ann, "postgres", mode=mode)
        assert (found.mode, [hit.seq for hit in found.results]) == ("words", [3])
        assert ("embedding_model" if find_spec("onnxruntime") else ".[semantic]") in found.fell_back
    assert not (await settled(ann, "postgres")).fell_back


@pytest.mark.slow
@pytest.mark.parametrize("source", ["hub", "folder"])
async def test_search_by_meaning(hubs, model, source):
    hub = await hubs(embedding_model=model if source == "folder" else None)
    room, ann = await filled(hub)
    for query, seq in {"login keeps timing out": 1, "slow database": 3, "injured animal": 4}.items():
        assert not (await settled(ann, query)).results
        found = await settled(ann, query, mode="semantic")
        assert (found.mode, found.fell_back, found.results[0].seq) == ("semantic", "", seq)
    assert found.results[0].snippet.startswith("…")

    found = await settled(ann, "ERR_4471", mode="hybrid", details=True)
    assert (found.mode, found.results[0].seq) == ("hybrid", 3) and found.results[0].marks

    other, bob = await gather_in(hub, "bob", subject="other", kind="topic")
    await bob.send(other, "MySQL takes forever to answer.")
    assert [
        hit.room for hit in (await settled(ann, "slow database", mode="hybrid", sender="bob")).results
    ] == [other]
    await ann.delete(room)
    assert [hit.room for hit in (await settled(ann, "slow database", mode="semantic")).results] == [other]
