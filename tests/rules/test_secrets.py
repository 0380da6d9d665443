import pytest

from natsbus.hub.auth.credentials import Key
from natsbus.rules.kinds import parse_kinds
from natsbus.rules.names import member_name
from natsbus.rules.secrets import refuse_secrets
from tests.support.rooms import refused

TEAM = '''[trio]
entry = "lead"

[trio.roles.lead]
priority = 0
instructions = """Plan.
Then ask."""

[trio.roles.coder]
'''


@pytest.mark.parametrize(
    "secret",
    [
        "-----BEGIN " + "OPENSSH PRIVATE KEY-----\n" + "b3BlbnNz" * 8,
        "-----BEGIN " + "RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n" + "k9Xz" * 16,
        '"-----BEGIN ' + 'PRIVATE KEY-----\\n" +\n  "' + "MIIEvQ\\/x" * 8,
        "AKIA" + "Q3EGRJ5TZN7XW2LM",
        "ghp_" + "a1B2" * 9,
        "sk-ant-" + "api03-" + "Zx9_" * 12,
        "xoxb-" + "1234567890-abcdefghijklmn",
        "natsbus-invite-" + "Ab_9" * 30,
        Key.new().seed,
    ],
    ids=range(9),
)
def test_a_credential_is_refused_with_its_line_and_not_echoed(secret):
    with refused("secret_detected", "Line 3 ") as refusal:
        refuse_secrets(f"one\ntwo\nKEY={secret}\n")
    assert secret[-12:] not in str(refusal.value.document())
    refuse_secrets(secret, allow=True)


@pytest.mark.parametrize(
    "text",
    [
        "set OPENAI_API_KEY=sk-...",
        "the task-" + "a" * 40,
        "commit " + "0123456789abcdef" * 3,
        "-----BEGIN CERTIFICATE-----",
        "The parser expects `-----BEGIN " + "PRIVATE KEY-----` on the first line, since " + "0a1b" * 10,
        "aws_access_key_id = AKIAIOSFODNN7EXAMPLE",
        "GITHUB_TOKEN=ghp_" + "x" * 36,
        "sk-ant-api03-your-key-goes-here-and-is-this-long",
        "-----BEGIN " + "PRIVATE KEY-----\nMIIE...\n-----END PRIVATE KEY-----",
        '"-----BEGIN ' + 'PRIVATE KEY-----\\n<your key>\\n"',
    ],
)
def test_talk_of_credentials_is_not_one(text):
    assert refuse_secrets(text) is None


def test_a_placeholder_hides_no_credential_beside_it():
    with refused("secret_detected", "Line 2 "):
        refuse_secrets("AKIAIOSFODNN7EXAMPLE\nfor example AKIA" + "Q3EGRJ5TZN7XW2LM_EXAMPLE")
    with refused("secret_detected", "private key"):
        refuse_secrets("-----BEGIN " + "PRIVATE KEY-----\n" + "MIIE" * 16 + "\n...")


@pytest.mark.parametrize(("options", "offered"), [({}, False), ({"allow": False}, True)])
def test_allow_secret_is_offered_only_where_it_is_taken(options, offered):
    with refused("secret_detected") as refusal:
        refuse_secrets("ghp_" + "a1B2" * 9, **options)
    assert ("allow_secret" in refusal.value.next) == offered


@pytest.mark.parametrize(
    "name",
    ["us\u200der", "user\u200c", "User\ufe0f", "\u3164 user", "ｕｓｅｒ", "us\u0435r", "nats\u034fbus"],
)
def test_a_name_that_looks_reserved_is_reserved(name):
    with refused("invalid", "reserved"):
        member_name(name)


@pytest.mark.parametrize(
    "name",
    ["mvp-api:a7f3c2", "agent.Codex", "Front End", "审查员", "می\u200cخوانم", "*", "a>b", "👩\u200d💻"],
)
def test_names_keep_their_spelling(name):
    assert member_name(f" {name} ") == name


@pytest.mark.parametrize(
    "name", ["User", "natsbus", "a@lab", "a\nb", "a\x1b[31m", "a\u202eb", "bo\u200db", "\u200d"]
)
def test_a_name_that_could_mislead_is_refused(name):
    with refused("invalid"):
        member_name(name)


def test_a_team_file_reads_the_same_however_it_was_saved():
    resaved = "\ufeff\n\n" + TEAM.replace("trio", "Trio").replace("lead", "LEAD").replace(
        "priority", "Priority"
    )
    assert parse_kinds(resaved.replace("\n", "\r\n").encode(), "f") == parse_kinds(TEAM.encode(), "f")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEAM.replace('"lead"', '"boss"'), "entry role 'boss'"),
        (TEAM.replace("priority", "rank"), "rank"),
        (TEAM.replace("coder", "user"), "cannot name a role"),
        (TEAM.replace("coder", "Lead"), "differ only in case"),
        ("[trio", "line 1|end of document"),
    ],
)
def test_a_wrong_team_file_names_the_cause(text, cause):
    with refused("invalid", cause):
        parse_kinds(text.encode(), "teams.toml")
