"""Syncing, auditing and importing a repository's packet files."""

import json
import random
import shutil

import pytest

from natsbus.coordinator.handlers import packets as handlers
from natsbus.packets.surfaces import ACKS, FOLDER, Surfaces
from tests.support.packets import NOTE, Checkout, append, pending_ids
from tests.support.rooms import refused
from tests.support.storage import snapshot

OLD = {
    "packet_id": "cross-talk-agent.Codex-login-20260304T120000Z",
    "session_id": "0" * 32,
    "codename": "steady-falcon",
    "created_at": "2026-03-04T12:00:00.1234567Z",
    "sender": "agent.Codex",
    "recipient": "agent.codex",
    "task_id": "LOGIN",
    "summary": "Café form | done",
    "status": "verify",
    "proof": "out/login.txt",
}


@pytest.fixture
def shop(hub):
    return Checkout(hub)


@pytest.fixture
def served(monkeypatch):
    """The seq of each packet that the coordinator gives out, a sender's own result included."""
    seqs, logged = [], handlers.stored_packet
    monkeypatch.setattr(handlers, "stored_packet", lambda entry: seqs.append(entry.seq) or logged(entry))
    return seqs


def emit(shop, **changes):
    """As a PowerShell script writes a packet: a BOM, CRLF, and an inbox line with its own time."""
    packet = OLD | changes
    file = shop.root / FOLDER / packet["created_at"][:10].replace("-", "") / f"{packet['packet_id']}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(packet, indent=4), "utf-8-sig", newline="\r\n")
    append(shop.lane, f"\ufeff{json.dumps(packet)}\r\n")
    text = "{sender} -> {recipient} | {task_id} | {status} | {summary}".format(**packet)
    append(shop.inbox, f"- [2026-03-04T12:00:09Z] {text}\r\n")
    return file


def found(findings):
    return sorted((finding.surface, finding.packet_id) for finding in findings)


def everywhere(packet):
    return [(surface, packet.packet_id) for surface in ("file", "inbox", "lane")]


async def test_audit_tells_missing_altered_and_repeated_apart_and_repair_only_appends(shop):
    a = shop.as_("a")
    gone, changed, doubled, _ = [(await a.send(**NOTE)).packet for _ in range(4)]
    shop.file(gone).unlink()
    shop.file(changed).write_text(shop.file(changed).read_text().replace("is in", "is out"))
    append(shop.root / FOLDER / "20200101" / shop.file(doubled).name, shop.file(doubled).read_text())
    for path in (shop.lane, shop.inbox):
        *heading, _, second, third, fourth = path.read_text().splitlines()
        path.write_text("\n".join([*heading, second.replace("is in", "is out"), third, fourth, third]))
    damaged = shop.surfaces()

    audit = await a.audit()
    assert not audit.ok and shop.surfaces() == damaged
    assert found(audit.missing) == everywhere(gone)
    assert found(audit.altered) == everywhere(changed)
    assert found(audit.repeated) == everywhere(doubled)
    assert audit.repeated[-1].where == "notes/_inbox.md:6"

    repaired = await a.audit(repair=True)
    assert not repaired.ok and not repaired.missing and found(repaired.restored) == everywhere(gone)
    assert all(shop.surfaces()[name].startswith(data) for name, data in damaged.items())
    after = await a.audit()
    assert (after.missing, after.unknown, found(after.altered)) == ([], [], everywhere(changed))


async def test_sync_restores_what_was_removed_byte_for_byte(shop):
    for _ in range(3):
        await shop.as_("a").send(**NOTE)
    before = shop.surfaces()
    for remove in (shop.lane.unlink, shop.inbox.unlink, lambda: shutil.rmtree(shop.files()[0].parent)):
        remove()
        assert (await shop.as_("a").sync()).written
        assert shop.surfaces() == before
    assert (await shop.as_("a").sync()).written == 0


async def test_what_arrived_through_git_is_not_written_again(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    await far.as_("b").send(**NOTE)
    await shop.as_("a").send(**NOTE)
    shutil.copytree(shop.root, far.root, dirs_exist_ok=True)
    for path in (*far.files(), far.lane, far.inbox):  # as git checks them out on Windows
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    append(far.inbox, "\r\nA note of my own, with no end of line")
    await far.as_("b").send(**NOTE)
    audit = await far.as_("b").audit()
    assert audit.ok and not audit.unknown and audit.packets == 3
    assert "no end of line\n- [" in far.inbox.read_text()


async def test_a_line_torn_by_a_crash_is_written_again_whole(shop):
    sent = await shop.as_("a").send(**NOTE)
    whole = shop.lane.read_text()
    shop.lane.write_text(whole[:80])
    assert (await shop.as_("a").sync()).packets == [sent.packet.packet_id]
    assert shop.lane.read_text() == f"{whole[:80]}\n{whole}"


async def test_only_audit_reads_history_while_nothing_else_touches_the_files(shop, served, monkeypatch):
    far = Checkout(shop.machine, "copy/shop")
    await far.as_("b").sync()
    await shop.as_("a").send(**NOTE)
    monkeypatch.delattr(Surfaces, "contents")
    sent = await shop.as_("a").send(**NOTE)
    await shop.as_("agent.codex").ack(sent.packet.packet_id)
    await shop.as_("a").sync()
    await far.as_("b").sync()
    assert served == [1, 1, 2, 2, 3, 3, 1, 2, 3] and shop.surfaces() == far.surfaces()


async def test_after_another_program_wrote_only_what_is_new_or_gone_is_read(shop, served):
    a, far = shop.as_("a"), Checkout(shop.machine, "copy/shop")

    async def sync():
        served.clear()
        return (await a.sync()).written, served

    emit(shop)
    await a.import_all()
    sent = [(await a.send(**NOTE, why=str(n))).packet for n in range(4)]
    for path in (shop.lane, shop.inbox):
        path.write_text("\n" + path.read_text("utf-8-sig"), "utf-8-sig", newline="\r\n")
    shop.inbox.write_text("A note at the top.\n" + shop.inbox.read_text())
    assert await sync() == (0, [])

    older = shop.surfaces()
    shutil.copytree(shop.root, far.root, dirs_exist_ok=True)
    await far.as_("b").send(**NOTE)
    shutil.copytree(far.root, shop.root, dirs_exist_ok=True)  # a pull
    assert await sync() == (0, [6])
    for name, data in older.items():  # a checkout
        (shop.root / name).write_bytes(data)
    assert await sync() == (1, [6])
    shop.file(sent[1]).unlink()
    assert await sync() == (1, [3])
    assert (await a.audit()).ok


async def test_whatever_is_taken_out_or_forgotten_comes_back_once(shop):
    a, dice = shop.as_("a"), random.Random(5)
    for number in range(2):  # their lines in the inbox are the same
        emit(shop, packet_id=f"cross-talk-old-{number}")
    await a.import_all()
    for _ in range(20):
        for path in dice.sample([shop.lane, shop.inbox, *shop.machine.home.glob("cache/packets-*")], 2):
            lines = path.read_text().splitlines()
            del lines[dice.randrange(len(lines))]
            path.write_text("\n".join(dice.sample(lines, len(lines))))
        dice.choice(shop.files()).unlink()
        await a.send(**NOTE)
        audit = await a.audit()
        assert audit.ok and not audit.unknown


async def test_a_bookmark_is_not_trusted_in_another_log_of_the_same_name(shop):
    room = (await shop.bus.open("handoffs", "topic")).room
    await shop.as_("a", "handoffs").send(**NOTE)
    await shop.bus.open("handoffs", "topic", new=True)
    far = Checkout(shop.machine, "copy/shop")
    sent = [await far.as_("a", "handoffs").send(**NOTE | {"task_id": task}) for task in "XY"]
    assert sent[0].room != room
    assert (await shop.as_("a", "handoffs").sync()).packets == far.ids()


async def test_a_bookmark_does_not_stay_ahead_of_a_restored_log(shop):
    far = Checkout(shop.machine, "copy/shop")
    await far.as_("a").send(**NOTE)
    older = await snapshot(shop.machine)
    missed = (await far.as_("a").send(**NOTE | {"task_id": "X"})).packet
    newer = await snapshot(shop.machine)
    await older()
    undone = (await shop.as_("a").send(**NOTE | {"task_id": "Y"})).packet
    await newer()
    assert missed.seq < undone.seq
    assert (await shop.as_("a").sync()).packets == [missed.packet_id]
    new = (await far.as_("a").send(**NOTE | {"task_id": "Z"})).packet
    assert (await shop.as_("a").sync()).packets == [new.packet_id]


async def test_a_log_of_many_pages_is_mirrored_and_listed_whole(shop):
    for _ in range(20):
        await shop.as_("a").send(**NOTE, how="x" * 30_000)
    far = Checkout(shop.machine, "copy/shop")
    assert (await far.as_("b").sync()).packets == shop.ids() == await pending_ids(far.as_("agent.codex"))


async def test_old_packets_come_onto_the_bus_with_their_ids_and_acknowledgements(shop, machines):
    far = Checkout(shop.machine.admit(machines("laptop")))
    emit(shop)
    waiting = "cross-talk-agent.Codex-logout-20260305T080000Z"
    emit(shop, packet_id=waiting, created_at="2026-03-05T08:00:00+00:00", intent={"kind": "review"})
    answer = {"sender": "agent.codex", "recipient": "agent.Codex", "status": "done"}
    emit(shop, packet_id="cross-talk-a-ack", summary=f"ACK {OLD['packet_id']}: confirmed", **answer)
    await shop.as_("me").send(**NOTE | {"to": "you"})
    before = shop.surfaces()
    assert len((await shop.as_("me").audit()).unknown) == 9

    result = await shop.as_("me").import_all()
    assert result.ok and result.packets == [OLD["packet_id"], "cross-talk-a-ack", waiting]
    assert shop.surfaces() == before
    assert (await shop.as_("me").import_all()).imported == 0
    (pending,) = (await far.as_("agent.codex").pending()).packets
    assert (pending.packet_id, pending.sender, pending.imported_by) == (waiting, "agent.Codex", "me")
    await far.as_("agent.codex").ack(waiting)
    await shop.as_("me").sync()
    assert json.loads((far.root / FOLDER / f"20260305/{waiting}.json").read_text())["intent"] == {
        "kind": "review"
    }
    for checkout in (shop, far):
        audit = await checkout.as_("me").audit()
        assert audit.ok and not audit.unknown and audit.packets == 5


async def test_import_recovers_a_packet_whose_file_was_overwritten_and_names_what_it_refuses(shop):
    emit(shop, summary="the first of one second")
    emit(shop, summary="the second", created_at="2026-03-04T12:00:00.9Z")
    append(shop.lane, "not json\n" + json.dumps(OLD | {"packet_id": "cross-talk-../../x"}) + "\n")
    for imported in (2, 0):
        result = await shop.as_("me").import_all()
        assert (result.ok, result.imported) == (False, imported)
        assert [row.where.rpartition(":")[2] for row in result.refused] == ["3", "4"]
    pending = (await shop.as_("agent.codex").pending()).packets
    assert [packet.summary for packet in pending] == ["the first of one second", "the second"]
    assert len(shop.files()) == 2 and (await shop.as_("me").audit()).ok


async def test_import_takes_the_recipients_receipts_from_the_file_of_acknowledgements(shop):
    ids = [OLD["packet_id"].replace("login", task) for task in ("read", "unread")]
    for packet_id, reader in zip(ids, ("agent.codex", "a bystander"), strict=True):
        append(shop.lane, json.dumps(OLD | {"packet_id": packet_id}) + "\n")
        receipt = {"packet_id": packet_id, "consumed_by": reader, "consumed_at": "2026-03-05T08:00:00Z"}
        append(shop.root / ACKS, f"\ufeff{json.dumps(receipt | {'notes': ''})}\r\n\r\n")
    assert [(await shop.as_("me").import_all()).imported for _ in range(2)] == [3, 0]
    assert await pending_ids(shop.as_("agent.codex")) == ids[1:]
    assert (await shop.as_("me").audit()).ok


async def test_an_imported_acknowledgement_cannot_speak_for_a_live_recipient(shop, tmp_path):
    sent = (await shop.as_("a").send(**NOTE)).packet.packet_id
    forged = OLD | {"sender": "agent.codex", "recipient": "a", "status": "done", "summary": f"ACK {sent}: ok"}
    (tmp_path / "p.json").write_text(json.dumps(forged))
    await shop.as_("other").send(file=tmp_path / "p.json")
    assert await pending_ids(shop.as_("agent.codex")) == [sent]


async def test_a_packet_file_reads_the_same_however_it_was_saved(shop, tmp_path):
    file, text = tmp_path / "p.json", json.dumps(OLD, indent=2, ensure_ascii=False)
    shouting = {key.title().replace("_", ""): value for key, value in OLD.items()} | {"Status": " Verify "}
    saved = [
        (text, "utf-8"),
        (text, "utf-8-sig"),
        (f"\n{text}\n\n", "utf-16"),
        (json.dumps(shouting), "ascii"),
    ]
    for number, (content, encoding) in enumerate(saved):
        file.write_text(content, encoding, newline="\r\n")
        sent = await shop.as_("a").send(file=file)
        assert (sent.duplicate, sent.packet.summary) == (number > 0, OLD["summary"])
    with refused("conflict"):
        await shop.as_("a").send(file=file, summary="another")

    nameless = json.dumps(OLD | {"packet_id": None})
    wrong = [
        "",
        "[]",
        text[:-1],
        '{"why": 1, "why": 2}',
        json.dumps(OLD | {"created_at": "3/4/26"}),
        nameless,
    ]
    for content in wrong:
        file.write_text(content)
        with refused("invalid"):
            await shop.as_("a").send(file=file)
    file.write_text(f'{text[:-1]}, "deep": {"[" * 200}1{"]" * 200}}}')
    with refused("too_large", "nested"):
        await shop.as_("a").send(file=file)
    with refused("invalid", "No such file"):
        await shop.as_("a").send(file=tmp_path / "absent.json")
    assert shop.ids() == [OLD["packet_id"]]


async def test_a_utf16_inbox_is_refused_and_left_alone(shop):
    append(shop.inbox, "")
    shop.inbox.write_text("# Inbox\n", "utf-16")
    with refused("invalid", "UTF-16"):
        await shop.as_("a").send(**NOTE)
    assert shop.inbox.read_text("utf-16") == "# Inbox\n"


@pytest.mark.parametrize("dies_in", ["put", "_append", "fingerprint"])
async def test_a_writer_that_dies_part_way_leaves_nothing_missing_or_repeated(shop, monkeypatch, dies_in):
    await shop.as_("a").send(**NOTE)
    real, size = getattr(Surfaces, dies_in), shop.inbox.stat().st_size

    def dying(*arguments, **options):
        outcome = real(*arguments, **options)
        if len(shop.files()) == 2 and (dies_in != "fingerprint" or shop.inbox.stat().st_size > size):
            raise SystemError("killed")
        return outcome

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(Surfaces, dies_in, dying)
        await shop.as_("a").send(**NOTE)
    await shop.as_("a").send(**NOTE)
    audit = await shop.as_("a").audit()
    assert audit.ok and audit.packets == len(shop.ids()) == 3
