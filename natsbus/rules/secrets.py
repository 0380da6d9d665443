"""Refusing text that is plainly a credential."""

import re

from natsbus.protocol.errors import BusError

# Each pattern starts with fixed text, which the regex engine finds at memory speed.
_CREDENTIALS = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        ("a private key", r"-----BEGIN [A-Z ]{0,20}(?:PRIVATE KEY(?: BLOCK)?|NKEY SEED)-----"),
        ("a NATS seed", r"S(?<![A-Z0-9]S)[UAO][A-D][A-Z2-7]{55}(?![A-Z0-9])"),
        ("an AWS access key", r"A(?<![A-Z0-9]A)[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
        ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{36}"),
        ("a GitHub token", r"github_pat_\w{50}"),
        ("a GitLab token", r"glpat-[\w-]{20}"),
        ("an API key", r"sk-(?<![\w-]sk-)(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32}|[A-Za-z0-9]{32})"),
        ("a Stripe key", r"k_live_[A-Za-z0-9]{24}"),
        ("a Slack token", r"xox[abeprs]-\d[\w-]{20}"),
        ("a Google API key", r"AIza[\w-]{35}"),
        ("an npm token", r"npm_[A-Za-z0-9]{36}"),
        ("a PyPI token", r"pypi-AgE[\w-]{50}"),
        ("a Hugging Face token", r"hf_(?<!\whf_)[A-Za-z0-9]{34}"),
        ("a natsbus token", r"natsbus-token-[\w-]{80}"),
        ("a natsbus invite", r"natsbus-(?:invite|link)-[\w-]{80}"),
    ]
]


# What documentation writes in place of a credential. A random key holds one less than once in 100,000.
_PLACEHOLDER = re.compile(r"example|placeholder|redacted|changeme|your[_-]|x{8}", re.IGNORECASE)
# A key's header is followed by base64, though PEM's own fields or a program's quotes may come between.
_KEY_TEXT = re.compile(r"(?=[a-z0-9+/]{0,32}[A-Z])(?:[A-Za-z0-9+]|\\?/){32}")
_KEY_STARTS_WITHIN = 400  # characters


def refuse_secrets(*texts: str, allow: bool | None = None) -> None:
    """Refuse a credential, naming its kind and its line but never its text.

    `allow` is the operation's `allow_secret`. The refusal offers that only to operations that have it.
    """
    if allow:
        return
    for text in filter(None, texts):
        if found := find_secret(text):
            kind, offset = found
            line = text.count("\n", 0, offset) + 1
            raise secret_detected(f"Line {line}", kind, can_allow=allow is not None)


def find_secret(text: str, starts: range = range(2**63 - 1)) -> tuple[str, int] | None:
    """The kind and the start of a credential that starts at one of these offsets in the text."""
    for kind, pattern in _CREDENTIALS:
        for found in pattern.finditer(text):
            if found.start() in starts and not _is_placeholder(found):
                return kind, found.start()
    return None


def secret_detected(where: str, kind: str, *, can_allow: bool) -> BusError:
    fix = "Remove it."
    if can_allow:
        fix += " If it is no secret, it can go with allow_secret (--allow-secret)."
    return BusError("secret_detected", f"{where} holds what looks like {kind}.", fix)


def _is_placeholder(found: re.Match[str]) -> bool:
    if found[0].startswith("-----BEGIN"):
        following = found.string[found.end() : found.end() + _KEY_STARTS_WITHIN]
        return not _KEY_TEXT.search(following.partition("-----END")[0])
    return bool(_PLACEHOLDER.search(found[0]))
