"""Sending one note to one service, in a process of its own.

Apprise takes a second to load, blocks while it sends, and logs URLs. Apart, it can neither delay the bus nor
write a secret into its log.
"""

import asyncio
import json
import logging
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Self

from natsbus.coordinator.notify.note import Note
from natsbus.network import no_proxy_entries

SEND_SECONDS = 30
TEST_NOTE = Note("natsbus: a test", "Needs that have stood for a minute will arrive here.")
NO_EXTRA = "Apprise is not installed: install natsbus with the `notify` extra."
UNTRUSTED = "The service's certificate is not trusted. For a private CA, start the hub with SSL_CERT_FILE."


def urls_in(setting: str) -> list[str]:
    """The URLs of the setting, which spaces, commas or semicolons part. One inside a URL stays there."""
    urls = re.split(r"[\s,;]+(?=\w+://)", setting.strip(" ,;\t\r\n"))
    return [url for url in urls if url]


def destinations(setting: str | Mapping[str, str | list[str]]) -> list[tuple[str, str]]:
    """Each URL of the setting after its person. A plain setting is the first person's, written as ""."""
    table = {"": setting} if isinstance(setting, str) else setting
    return [
        (person.strip().lower(), url)
        for person, texts in table.items()
        for text in ([texts] if isinstance(texts, str) else texts)
        for url in urls_in(text)
    ]


def labels(urls: list[tuple[str, str]]) -> list[str]:
    """What may be shown of each destination."""
    return [service_name(url) + (person and f" for {person}") for person, url in urls]


def service_name(url: str) -> str:
    """A URL's scheme, which is all of it that is no secret."""
    found = re.match(r"\w{1,20}(?=://)", url)
    return found[0] if found else "unknown"


class Sender:
    """A process that waits for one note. Leaving the block ends it."""

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.kill()
        self._process.wait()

    async def send(self, url: str, note: Note) -> str:
        """Give "" once the service has taken the note, or else why it has not."""
        process = self._process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(json.dumps([url, *note]).encode())
        while process.poll() is None:
            await asyncio.sleep(0.05)
        if process.returncode == -signal.SIGALRM:
            return f"The service did not answer within {SEND_SECONDS} seconds."
        return "Apprise failed." if process.returncode else process.stdout.read().decode()


async def send_test(urls: list[tuple[str, str]]) -> list[str]:
    """Send a test to each destination, and give for each why it failed, or ""."""

    async def send(url: str) -> str:
        with Sender() as sender:
            return await sender.send(url, TEST_NOTE)

    return await asyncio.gather(*(send(url) for _, url in urls))


def _send_here(url: str, title: str, body: str) -> str:
    """Apprise sends with `requests`, which ignores SSL_CERT_FILE and some forms in NO_PROXY.

    That file comes second, since it may hold only a private CA while the service has a public one.
    """
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(no_proxy_entries())
    failure = _try_apprise(url, title, body)
    if failure == UNTRUSTED and (own := os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        os.environ["REQUESTS_CA_BUNDLE"] = own
        return _try_apprise(url, title, body)
    return failure


def _try_apprise(url: str, title: str, body: str) -> str:
    try:
        import apprise
    except ImportError:
        return NO_EXTRA
    logger, log = logging.getLogger("apprise"), BufferingHandler(capacity=sys.maxsize)
    logger.addHandler(log)
    logger.setLevel(logging.DEBUG)  # only there does it say why a connection failed
    service = apprise.Apprise.instantiate(url)
    if service is None:
        return "Apprise does not understand the URL."
    if apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        return ""
    warnings = " ".join(record.getMessage() for record in log.buffer if record.levelno >= logging.WARNING)
    if status := re.search(r"error=(\d{3})\b", warnings):
        return f"The service refused the note with status {status[1]}."
    if any("[SSL: CERTIFICATE_VERIFY_FAILED]" in record.getMessage() for record in log.buffer):
        return UNTRUSTED
    return "The service could not be reached, or did not take the note."


if __name__ == "__main__":
    signal.alarm(SEND_SECONDS)
    sys.stdout.write(_send_here(*json.load(sys.stdin)))
