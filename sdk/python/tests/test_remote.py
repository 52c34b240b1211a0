"""Agent.connect, against a real mm on loopback. The conformance suite covers what happens once connected."""

import asyncio
import os
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme

from minime import Agent, AsyncAgent, ExitedError, StartError

TOKEN = "a-token-for-these-tests-alone-0123456789"


@pytest.fixture
def server(monkeypatch, script):
    script({"when": "Count", "text": ["one", {"pause": 600}]}, {"echo": "input"})
    monkeypatch.setenv("no_proxy", "*")
    Path("agent.yaml").write_text("name: remote")
    command = [os.environ["MM_BIN"], "-acp", "-listen", "127.0.0.1:0", "-config", "agent.yaml"]
    with subprocess.Popen(command, env=os.environ | {"MM_TOKEN": TOKEN}, stderr=subprocess.PIPE, text=True) as mm:
        try:
            addresses = (re.search(r"ws://127\.0\.0\.1:(\d+)/acp", line) for line in mm.stderr)
            address = next(filter(None, addresses))
            yield SimpleNamespace(url=address[0], port=int(address[1]), process=mm)
        finally:
            mm.kill()


def test_a_refusal_names_its_cause_and_no_secret(server):
    with pytest.raises(StartError, match="token was refused") as raised:
        Agent.connect(f"{server.url}?key=secret", token="wrong-secret")
    assert "secret" not in str(raised.value)
    with pytest.raises(StartError, match="ws or wss") as raised:
        Agent.connect(server.url.replace("ws://", "http://me:secret@"), token=TOKEN)
    assert "secret" not in str(raised.value)
    with pytest.raises(ValueError, match="newline"):
        Agent.connect(server.url, token=f"{TOKEN}\n")


def test_a_lost_server_fails_the_turn_and_later_calls(server):
    with Agent.connect(server.url, token=TOKEN) as agent:
        events = iter(agent.stream("Count"))
        assert next(events).text == "one"
        server.process.kill()
        with pytest.raises(ExitedError):
            next(events)
        with pytest.raises(ExitedError):
            agent.run("Again")


def test_a_redirect_is_not_followed(server):
    class Redirect(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", server.url)
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirect) as redirecting:
        threading.Thread(target=redirecting.handle_request, daemon=True).start()
        with pytest.raises(StartError, match="302"):
            Agent.connect(f"ws://127.0.0.1:{redirecting.server_port}/acp", token=TOKEN)


def test_wss_through_a_proxy_whose_certificate_must_be_trusted(server):
    authority = trustme.CA()
    serving, trusting = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def main():
        relayed = asyncio.Event()

        async def relay(from_client, to_client):
            from_mm, to_mm = await asyncio.open_connection("127.0.0.1", server.port)
            await asyncio.gather(copy(from_client, to_mm), copy(from_mm, to_client))
            await asyncio.gather(to_mm.wait_closed(), to_client.wait_closed())
            relayed.set()

        async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=serving) as proxy:
            url = f"wss://127.0.0.1:{proxy.sockets[0].getsockname()[1]}/acp"
            with pytest.raises(StartError, match="certificate"):
                await AsyncAgent.connect(url, token=TOKEN)
            async with AsyncAgent.connect(url, token=TOKEN, ssl=trusting) as agent:
                assert (await agent.run("Hi")).text == "Hi"
            await relayed.wait()

    asyncio.run(main())


WITHOUT_THE_EXTRA = """
import sys, minime
sys.modules["websockets"] = None
try:
    minime.Agent.connect(sys.argv[1])
except minime.StartError as error:
    print(error)
"""


def test_the_missing_extra_is_named(server, python):
    assert "pip install 'websockets" in python("-c", WITHOUT_THE_EXTRA, server.url)
