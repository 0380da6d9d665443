"""The variables that must not pass from a user's shell to a run, and those whose values are credentials."""

import re
from collections.abc import Mapping

# Each ties a process to one agent's window or one run. With CLAUDE_CODE_CHILD_SESSION, for example, Claude
# Code may save no session, and the messaging token lets a process write to that window.
_SESSION_VARIABLES = re.compile(
    r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(ENTRYPOINT|CHILD_SESSION|SSE_PORT|(HOST_)?SESSION_.*|MESSAGING_.*)"
    r"|CODEX_THREAD_ID|CODEX_SANDBOX.*|COPILOT_AGENT_SESSION_ID|GEMINI_CLI|OPENCODE(_PID)?"
    r"|NATSBUS_(AS|ABOUT|LISTED|AGENT_.*|RUN_.*)"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR)"  # git gives these to its hooks, for the user's own index
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def without_session(environment: Mapping[str, str]) -> dict[str, str]:
    """An environment without what a shell inherits inside an agent's window, a run or a git hook."""
    return {name: value for name, value in environment.items() if not _SESSION_VARIABLES.fullmatch(name)}


def possible_secrets(environment: Mapping[str, str]) -> list[str]:
    """The values to blank out of a failure's reason, where a wrong guess costs little."""
    return [value for name, value in environment.items() if _SECRET_NAME.search(name) and len(value) >= 8]


def likely_secrets(environment: Mapping[str, str]) -> list[str]:
    """The values for which a reply is refused. They leave out paths, and passwords such as "postgres"."""
    return [
        value
        for name, value in environment.items()
        if _SECRET_NAME.fullmatch(name.rpartition("_")[2]) and len(value) >= 16 and value[0] not in "/~"
    ]
