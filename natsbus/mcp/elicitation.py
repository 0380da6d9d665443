"""Putting a question to the user in their host's own dialog, in either era of MCP."""

from typing import Any

from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import CallToolRequestParams, ElicitResult
from pydantic import ValidationError

from natsbus.hosts.runtime.dialogs import ApprovalRequest, Dialogs

KEY = "approval"
# A host that skips its own dialogs may accept a form with no fields unseen, so this one has a field.
FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Answer", "enum": ["Allow", "Refuse"]}},
    "required": ["answer"],
}


class InputRequired(Exception):
    """In the stateless version a server cannot ask. It gives this result, and the host calls again."""

    def __init__(self, question: ApprovalRequest) -> None:
        form = {"mode": "form", "message": question.text, "requestedSchema": FORM}
        self.result = {
            "resultType": "input_required",
            "inputRequests": {KEY: {"method": "elicitation/create", "params": form}},
            "requestState": question.call,
        }


async def ask_user(
    context: ServerRequestContext[None, Any],
    params: CallToolRequestParams,
    dialogs: Dialogs,
    question: ApprovalRequest,
) -> bool | None:
    """Whether the user allows it. None means that they could not be asked."""
    capabilities = context.session.client_capabilities
    elicitation = capabilities and capabilities.elicitation
    if not elicitation or (elicitation.url and not elicitation.form):
        return await dialogs.ask(question)
    if not context.session.can_send_request:
        answer = (params.input_responses or {}).get(KEY)
        if answer is None or params.request_state != question.call:  # a link may lead elsewhere by now
            dialogs.note_opening()
            raise InputRequired(question)
        return _allows(answer)
    dialogs.set_open(True)
    try:
        return _allows(await context.session.elicit_form(question.text, FORM, context.request_id))
    except (MCPError, ValidationError):
        return None
    finally:
        dialogs.set_open(False)


def _allows(answer: object) -> bool:
    accepted = isinstance(answer, ElicitResult) and answer.action == "accept" and answer.content
    return bool(accepted and accepted.get("answer") == "Allow")
