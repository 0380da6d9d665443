"""Every setting, declared once."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from natsbus.protocol.durations import as_seconds
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX, PAGE_MIN, WAIT_MAX
from natsbus.protocol.people import person_name
from natsbus.protocol.wire import TOKEN


def _address(text: str) -> str:
    port = text.rpartition(":")[2]
    if text and not (":" in text and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ValueError("It must be HOST:PORT, such as 127.0.0.1:9422")
    return text


def _person(text: str) -> str:
    try:
        return text and person_name(text)
    except BusError as error:
        raise ValueError(f"{error.message} {error.next}") from None


def _urls_by_person(value: object) -> object:
    """Check `[notify]`. No error repeats a value, which is a secret."""
    for name, urls in value.items() if isinstance(value, dict) else ():
        _person(name or " ")
        if not all(
            isinstance(each, str) and "://" in each for each in (urls if isinstance(urls, list) else [urls])
        ):
            raise ValueError(f"`{name}` under [notify] must be URLs. Other settings belong above that table")
    return value


Notify = Annotated[str | dict[str, str | list[str]], NoDecode, BeforeValidator(_urls_by_person)]
Level = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())]
Seconds = Annotated[float, BeforeValidator(as_seconds)]
Address = Annotated[str, AfterValidator(_address)]
Person = Annotated[str, AfterValidator(_person)]
Token = Annotated[str, BeforeValidator(lambda v: str(v).lower()), Field(pattern=f"^({TOKEN})?$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NATSBUS_", env_ignore_empty=True)

    home: Path = Field(Path(), exclude=True, description="The folder with all of this machine's state.")
    name: str = Field("", validation_alias="natsbus_as", description="The name to act under.")
    site: Token = Field("", description="The site to use, or the name for a new hub.")
    machine: Token = Field("", description="This machine's name on a new hub or on your own NATS.")
    person: Person = Field("", description="The name of a new hub's first person; by default the OS user.")
    listed: bool = Field(True, description="False keeps an agent out of the directory.")
    about: str = Field("", description="One line on what this agent knows or does, for the directory.")
    page_bytes: int = Field(8192, ge=PAGE_MIN, le=PAGE_MAX, description="The most that an MCP result holds.")
    max_wait: Seconds = Field(50, gt=0, le=WAIT_MAX, description="The longest wait over MCP, in seconds.")
    hook_wait: Seconds = Field(
        0.5, ge=0, le=8, description="Seconds that a hook waits for the bus; 0 is off."
    )
    agent_host: str = Field("", description="The host that starts this MCP server; `install` sets it.")
    approve: Literal["nothing", "talk", "files"] = Field(
        "talk",
        description="With `files`, an agent attaches ordinary files with no dialog; `install` sets it.",
    )
    log_level: Level = Field("info", description="`debug`, `info`, `warning` or `error`.")

    token: str = Field(
        "", description="A line from `natsbus token`, which is all that a job needs; a secret."
    )
    job: str = Field("", description="Tells this job from others on its token, where the default cannot.")

    url: str = Field("", description="Your own NATS to use in place of a hub; commas part several URLs.")
    creds: str = Field("", description="The credentials file for `url`.")
    ca: str = Field("", description="The CA certificate for `url`, where the system does not trust it.")
    replicas: int = Field(1, ge=1, le=5, description="Copies of the data that a coordinator asks for.")

    server_bin: str = Field("", description="The nats-server that the hub runs.")
    listen: str = Field("", description="`HOST:PORT` for the hub; the default is loopback.")
    metrics_listen: Address = Field("", description="`HOST:PORT` for Prometheus' metrics; off by default.")
    websocket: str = Field("", description="`HOST:PORT` for the hub's WebSocket listener, or `off`.")
    stale_after: Seconds = Field(900, gt=0, description="Seconds of silence that make a member stale.")
    task_lease: Seconds = Field(3600, gt=0, description="Seconds of silence after which a task may move on.")
    archive_after: Seconds = Field(14 * 86400, gt=0, description="Seconds until an idle room is archived.")
    quiet_after: Seconds = Field(3600, gt=0, description="Seconds of quiet that end a conversation by `ask`.")
    notify: Notify = Field("", description="Apprise URLs for needs, or a table of them by person; a secret.")
    file_quota: int = Field(10 * 10**9, ge=0, description="The most bytes of files that one person sees.")
    embedding_model: str = Field("", description="A hub's model or a folder, for search by meaning.")

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]  # the file's values arrive as arguments


def read(config: Path) -> dict[str, Any]:
    """The environment over the file, checked, as plain values."""
    if os.environ.get("NATSBUS_TOKEN") == "":  # a CI secret that is missing expands to nothing
        fix = "Check that the job is given the secret. To use this machine's own site, unset it."
        raise BusError("invalid", "NATSBUS_TOKEN is set, but empty.", fix)
    try:
        table = tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
    except ValueError as error:
        raise BusError("invalid", f"{config} is not UTF-8 TOML: {error}.", "Correct the file.") from None
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if "as" in values:
        values["natsbus_as"] = values.pop("as")
    try:
        return Settings(**values).model_dump()
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]).removeprefix("natsbus_")
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
        fix = f"Correct NATSBUS_{key.upper()}, or `{key}` in {config}."
        if fault["type"] == "extra_forbidden":  # only the file can hold an unknown one
            problem = "There is no such setting"
            names = {*Settings.model_fields, "as"} - {"name", "home", key}
            fix = f"Correct it in {config}."
            if similar := get_close_matches(key, names, n=1, cutoff=0.8):
                fix = f"Did you mean `{similar[0]}`? {fix}"
        raise BusError("invalid", f"The setting `{key}` is wrong. {problem}.", fix) from None
