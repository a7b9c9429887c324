"""A client of the API, and the installed `mnemo serve` as a process."""

import os
import re
import subprocess

import requests

from support.processes import MNEMO


class Client:
    """`get` and `post` return the `data` of a successful reply."""

    def __init__(self, url, token):
        self.url, self.token = url.rstrip("/"), token
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {token}"

    @property
    def link(self):
        return f"{self.url}/#token={self.token}"

    def using(self, token):
        return Client(self.url, token)

    def request(self, method, path, **options):
        return self.session.request(method, self.url + path, timeout=120, **options)

    def send(self, method, verb, /, **fields):
        return self.request(method, f"/api/v1/{verb}", **{"params" if method == "GET" else "json": fields})

    def get(self, verb, /, **fields):
        return _data(self.send("GET", verb, **fields))

    def post(self, verb, /, **fields):
        return _data(self.send("POST", verb, **fields))

    def rpc(self, method, path="/mcp", **params):
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.request("POST", path, json=message, headers=headers).json()

    def tool(self, tool, /, path="/mcp", **arguments):
        """Whether an MCP tool failed, and its text."""
        result = self.rpc("tools/call", path, name=tool, arguments=arguments)["result"]
        return result.get("isError", False), result["content"][0]["text"]


class Served:
    """Ready once it is made. `line` is what it printed."""

    def __init__(self, folder, *flags, port=0, env=None):
        self.process = subprocess.Popen(
            [MNEMO, "serve", "--port", str(port), *map(str, flags)],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.line = self.process.stdout.readline()
        found = re.search(r"(http://\S+:(\d+))/(?:#token=(\S+))?", self.line)
        assert found, self.line
        self.port, self.client = int(found[2]), Client(found[1], found[3])

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.kill()


def _data(response):
    assert response.status_code == 200, response.text
    return response.json()["data"]
