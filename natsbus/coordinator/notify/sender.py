"""Sending one note to one service, in a process of its own.

Apprise takes a second to load, blocks while it sends, and logs URLs. Apart, it can neither delay the bus nor
write a secret into its log, and a note that was handed over is sent even if the coordinator then dies.
"""

import asyncio
import io
import json
import logging
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from natsbus.coordinator.notify.note import Note

SEND_SECONDS = 30
NO_EXTRA = "Apprise is not installed: install natsbus with the `notify` extra."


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


def service_name(url: str) -> str:
    """A URL's scheme, which is all of it that is no secret."""
    found = re.match(r"\w{1,20}(?=://)", url)
    return found[0] if found else "unknown"


class Sender:
    """A process that waits for one note. Leaving the block before `send` ends it."""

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

    async def send(self, url: str, note: Note) -> str:
        """Give "" once the service has taken the note, or else why it has not."""
        process = self._process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(json.dumps([url, *note]).encode())
        while process.poll() is None:  # asyncio's own subprocess would be killed when the loop closes
            await asyncio.sleep(0.05)
        if process.returncode == -signal.SIGALRM:
            return f"The service did not answer within {SEND_SECONDS} seconds."
        return "Apprise failed." if process.returncode else process.stdout.read().decode()


def _send_here(url: str, title: str, body: str) -> str:
    try:
        import apprise
    except ImportError:
        return NO_EXTRA
    log = io.StringIO()
    logging.getLogger("apprise").addHandler(logging.StreamHandler(log))
    service = apprise.Apprise.instantiate(url)
    if service is None:
        return "Apprise does not understand the URL."
    if apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        return ""
    if status := re.search(r"error=(\d{3})\b", log.getvalue()):
        return f"The service refused the note with status {status[1]}."
    return "The service could not be reached, or did not take the note."


if __name__ == "__main__":
    signal.alarm(SEND_SECONDS)
    sys.stdout.write(_send_here(*json.load(sys.stdin)))
