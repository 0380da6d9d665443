"""Logs of the long-running processes: JSON lines in bounded files. Never log a body or a secret."""

import logging
import os
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import structlog

from natsbus.files import private_folder

FILE_BYTES = 2_000_000
OLD_FILES = 2
SERVICE_LOG = "service.log"  # where launchd puts what a service prints


def log_to(file: Path, level: str, *, echo: bool = False) -> None:
    private_folder(file.parent)
    file.touch(mode=0o600)
    handlers: list[logging.Handler] = [RotatingFileHandler(file, "a", FILE_BYTES, OLD_FILES, "utf-8")]
    if echo and not _prints_to(file.with_name(SERVICE_LOG)):  # a second copy would grow without bound
        handlers.append(logging.StreamHandler())
    logging.raiseExceptions = False  # a full disk must not stop the process that reports it
    logging.basicConfig(format="%(message)s", level=level.upper(), handlers=handlers, force=True)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )


def _prints_to(file: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(2), file.stat())
    return False
