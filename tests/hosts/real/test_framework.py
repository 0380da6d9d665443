"""An agent framework with the scripted model, over HTTP."""

import json
import sys

from tests.docs.pages import blocks
from tests.hosts.real.apis import ToolCall
from tests.hosts.real.model import Model
from tests.support.hosted import converses, routes_to

SET_UP = "import agents; agents.set_default_openai_api('chat_completions')\n"


def assistant(_):
    def result(request):
        return json.loads(request.new[-1].text)

    answer = result((yield ToolCall("", "ask", {"to": "backend", "body": "Which port?"})))
    mail = result((yield ToolCall("", "wait", {"room": answer["room"], "seen": answer["seen"]})))
    yield ToolCall("", "send", {"room": mail["room"], "seen": mail["seen"], "body": "I am an assistant."})
    return answer["entries"][0]["body"]


async def test_the_agents_sdk_asks_and_is_asked_directly_and_behind_nginx(hub):
    model = Model()
    hub.stack.callback(model.close)
    offline = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "dummy", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    program = [sys.executable, "-c", SET_UP + blocks("docs/http.md", "python")[1]]
    for number, route in enumerate(await routes_to(hub)):
        model.scripts["Ask backend"] = assistant
        await converses(hub, f"assistant-{number}", route | offline, program)
