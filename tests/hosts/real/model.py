"""A scripted model on loopback, which keeps every request that a host sends it.

A script is a generator. It yields what the model does, is sent the request that holds the result, and
returns the model's last words. A prompt starts the script that it names, and mail starts `on_notice`.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.hosts.real.apis import BY_PATH, Part, ToolCall
from tests.support.rooms import bodies

SHELLS = ("Bash", "bash", "run_shell_command")


@dataclass
class Use:
    """A call of a natsbus tool."""

    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Shell:
    command: str
    options: dict = field(default_factory=dict)


class Fail:
    """The API refuses the request."""


@dataclass
class Request:
    at: float
    parts: list[Part]
    tools: dict[str, str]  # the namespace of each
    body: dict
    answer: object = None

    @property
    def new(self):
        """What follows the model's last words."""
        spoken = [index for index, part in enumerate(self.parts) if part.role == "assistant"]
        return self.parts[spoken[-1] + 1 :] if spoken else self.parts

    @property
    def text(self):
        return "\n".join(part.text for part in self.new)

    @property
    def notices(self):
        return re.findall(r"natsbus: In .*", self.text.replace("&quot;", '"'))

    @property
    def pushed(self):
        """The page that came with the wake, if one did."""
        pages = re.findall(r'^{.*"entries":.*}$', self.text, re.MULTILINE)
        return json.loads(pages[-1]) if pages and "natsbus: Mail in" in self.text else None

    @property
    def has_mail(self):
        return bool(self.notices or self.pushed)

    @property
    def result(self):
        """The JSON that a natsbus tool gave, from within the host's own wrapping."""
        text = next(part.text for part in self.new if part.role == "result" and "listen_" not in part.call_id)
        found, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        return json.loads(found["content"][0]["text"]) if "content" in found else found

    def holds(self, text):
        return any(text in part.text for part in self.parts)

    def __str__(self):
        shown = [f"  {part.role}: {part.text[-500:]!r}" for part in self.new if _telling(part)]
        return "\n".join([f"{self.at:.3f}", *shown, f"  -> {str(self.answer)[:200]!r}"])


def _telling(part):
    """Whether a failed test should show this part."""
    return (
        bool(re.search("natsbus: (In|Mail|your|So)", part.text))
        or part.role == "result"
        or 0 < len(part.text) < 200
    )


def suggested(text):
    """The call that a notice asks for."""
    tool, arguments = re.search(r"call (\w+)\((.*?)\)", text).groups()
    return Use(tool, json.loads("{" + re.sub(r"(\w+)=", r'"\1":', arguments) + "}"))


def read_mail(request):
    """A script's first steps, which give the page that it was woken for."""
    if request.notices:
        return (yield suggested(request.notices[0])).result
    return request.pushed


def obey(request):
    page = yield from read_mail(request)
    return f"I have read {' and '.join(bodies(page))}."


def _saying(words):
    """A script that waits for one result, and then ends with these words."""

    def script():
        yield
        return words

    started = script()
    next(started)
    return started


class Model:
    def __init__(self):
        self.requests = []  # of conversations; a host's own errands, such as a title, are left out
        self.scripts = {}  # by prompt
        self.on_notice = obey
        self.thinking = 0  # seconds that each request of a conversation takes
        self._numbers = count(1)
        self._running = {}  # scripts, by the id of the call that each waits for
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def forget(self):
        """End the scripts that wait for a result, as when the person has interrupted the turn."""
        self._running.clear()

    def answer(self, api, body, at):
        request = Request(at, list(api.parts(body)), api.tools(body), body)
        number = next(self._numbers)
        if not request.tools or "single-line task title" in request.text:
            return api.answer(body, number, "A summary.")
        if self.requests and isinstance(self.requests[-1].answer, Fail) and not request.has_mail:
            return None  # the host tries again
        self.requests.append(request)
        time.sleep(self.thinking)
        script, step = self._next_step(request)
        request.answer = step
        if isinstance(step, Fail):
            return None
        if not isinstance(step, str):
            step = _tool_call(f"call_{number:05}_", step, request.tools)
        if not isinstance(step, str):
            self._running[step.id] = script
        # Gemini CLI is asked to keep a command running, and to start it beside its next call.
        if asked := re.search("So that mail can wake you, run `(.*?)`", request.text):
            listen = _tool_call(
                f"listen_{number:05}", Shell(asked[1], {"is_background": True}), request.tools
            )
            if isinstance(step, str):
                self._running[listen.id] = _saying(step)
            step = [listen] if isinstance(step, str) else [step, listen]
        return api.answer(body, number, step)

    def _next_step(self, request):
        script, sent = self._script_for(request)
        try:
            return script, script.send(sent) if script else "Done."
        except StopIteration as end:
            return None, end.value or "Done."

    def _script_for(self, request):
        said = "\n".join(part.text for part in request.new if part.role in ("user", "system"))
        if prompt := next((prompt for prompt in list(self.scripts) if prompt in said), None):
            return self.scripts.pop(prompt)(request), None
        for part in request.new:
            if waiting := next((key for key in list(self._running) if key in part.call_id), None):
                return self._running.pop(waiting), request
        return self.on_notice(request) if request.has_mail else None, None


def _tool_call(call_id, step, tools):
    if isinstance(step, ToolCall):
        return step._replace(id=call_id)
    if isinstance(step, Shell):
        if name := next((name for name in SHELLS if name in tools), None):
            arguments = {"command": step.command, "description": "A step of the scene"} | step.options
            return ToolCall(call_id, name, arguments)
        code = f"exec_command({json.dumps({'cmd': step.command})})"
    else:
        for name, namespace in tools.items():
            if re.search(f"natsbus[-_]+{step.tool}$", f"{namespace}_{name}"):
                return ToolCall(call_id, name, step.arguments, namespace)
        code = f"mcp__natsbus__{step.tool}({json.dumps(step.arguments)})"
    if "exec" in tools:  # Codex calls tools from code
        return ToolCall(call_id, "exec", f"text(await tools.{code})", tools["exec"])
    return f"I was not offered {step}."


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, {})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        at, path = time.monotonic(), self.path.partition("?")[0]
        api = next((api for ending, api in BY_PATH.items() if path.endswith(ending)), None)
        if path.endswith(("count_tokens", ":countTokens")):
            self._send(200, {"input_tokens": len(raw) // 4, "totalTokens": len(raw) // 4})
        elif not api:
            self._send(404, {})
        elif answer := self.server.model.answer(api, json.loads(raw), at):
            self._send(200, answer)
        else:
            error = {"type": "invalid_request_error", "message": "A scripted failure."}
            self._send(400, {"type": "error", "error": error})

    def _send(self, status, answer):
        streamed = isinstance(answer, list)
        data = ("".join(map(_event, answer)) if streamed else json.dumps(answer)).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:  # the user has interrupted the turn
            pass


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
