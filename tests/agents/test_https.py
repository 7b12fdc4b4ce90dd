"""Calls over TLS, direct and through a proxy. Each is in a new process, which reads SSL_CERT_FILE."""

import asyncio
import base64
import json
import os
import ssl
import sys

import pytest
import trustme

CALLS = """
import asyncio, json, sys, uvloop
from evalfacts.runtime.calls.http import Endpoint
from evalfacts.v1.suite_pb2 import HttpAgent

async def main():
    endpoint = Endpoint(sys.argv[1], HttpAgent(), asyncio.Event())
    exchanges = [await endpoint.post(b"{}", timeout_s=20) for _ in range(3)]
    await endpoint.close()
    print(json.dumps([each.text or each.error for each in exchanges]))

uvloop.run(main())
"""


async def calls(url, **variables):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-W", "error", "-c", CALLS, url),
        env={"PATH": os.environ["PATH"], **variables},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    assert errors == b""
    return json.loads(output)


@pytest.fixture
async def agent(tmp_path):
    """Its port, its authority's file and the heads that it got. It hangs up to end every second reply."""
    authority, context, heads = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("127.0.0.1", "agent.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def handle(reader, writer):
        for reply in (b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nfirst", b"HTTP/1.1 200 OK\r\n\r\nsecond"):
            try:
                heads.append(await reader.readuntil(b"{}"))
            except (asyncio.IncompleteReadError, ConnectionError):
                break
            writer.write(reply)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1], str(tmp_path / "ca.pem"), heads


async def test_an_agent_is_called_only_if_its_certificate_is_trusted(agent):
    port, authority, heads = agent
    refused = await calls(f"https://127.0.0.1:{port}")
    assert "CERTIFICATE_VERIFY_FAILED" in refused[0] and not heads
    assert await calls(f"https://127.0.0.1:{port}", SSL_CERT_FILE=authority) == ["first", "second", "first"]


async def test_a_proxy_makes_a_tunnel_and_alone_sees_its_password(agent):
    (port, authority, heads), asked = agent, []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        url = f"http://me:hunter2@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        texts = await calls("https://agent.test/chat", SSL_CERT_FILE=authority, https_proxy=url)
    password = base64.b64encode(b"me:hunter2")
    assert texts == ["first", "second", "first"]
    assert [head.startswith(b"CONNECT agent.test:443 ") and password in head for head in asked] == [True] * 2
    assert [head.startswith(b"POST /chat ") and password not in head for head in heads] == [True] * 3
