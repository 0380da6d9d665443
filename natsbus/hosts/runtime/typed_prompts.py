"""Telling a prompt that the user typed from one that a program gave the host."""

# Hosts report both kinds through one hook. A peer may add words to a prompt, but cannot take these out.
_MARKS = (
    "natsbus: ",  # a notice
    "Mail from natsbus",
    "<cross-session-message",  # Claude Code: another agent's message
    "<task-notification>",  # Claude Code: the end of a background task
    "[Background command ",  # Gemini CLI: the same
    "<system_notification>",  # Copilot CLI: the same
)


def is_typed(prompt: str) -> bool:
    return bool(prompt) and not any(mark in prompt for mark in _MARKS)
