"""The console's server, called as its page calls it."""

import asyncio
import http.client
import json
from urllib.parse import urlencode, urlsplit

BOUNDARY = "natsbus-benchmark-boundary"
CHUNK = 2**20


class Console:
    async def start(self, machine):
        process = await machine.spawn("web", "--no-open", "--port", 0, "--json")
        self.url = urlsplit(json.loads(await process.stdout.readline())["url"])
        self.http = http.client.HTTPConnection(self.url.netloc)
        return self

    def call(self, verb, arguments):
        self._request("POST", f"/api/{verb}?{self.url.query}", json.dumps(arguments))

    async def attach(self, room, path):
        arguments = json.dumps({"room": room, "body": "see this"})
        field = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
        start = (
            f'{field}"arguments"\r\n\r\n{arguments}\r\n{field}"file"; filename="{path.name}"\r\n\r\n'.encode()
        )
        end = f"\r\n--{BOUNDARY}--\r\n".encode()

        def form():
            yield start
            with path.open("rb") as file:
                while chunk := file.read(CHUNK):
                    yield chunk
            yield end

        headers = {
            "content-type": f"multipart/form-data; boundary={BOUNDARY}",
            "content-length": str(len(start) + path.stat().st_size + len(end)),
        }
        self.http.close()  # the console drops an idle connection, and the next request opens one
        await asyncio.to_thread(self._request, "POST", f"/api/say?{self.url.query}", form(), headers)

    async def download(self, room, seq):
        query = f"{self.url.query}&{urlencode({'room': room, 'seq': seq})}"
        await asyncio.to_thread(self._request, "GET", f"/file/0?{query}")

    def _request(self, method, target, body=None, headers=()):
        self.http.request(method, target, body, dict(headers))
        reply = self.http.getresponse()
        assert reply.status == 200, reply.read()
        while reply.read(CHUNK):
            pass
