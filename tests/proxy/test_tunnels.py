"""WebSocket, and protocols other than HTTP."""
import random
import socket
import threading
import time

import pytest
import websockets

from support.basics import wait_for
from support.origins import Server, run
from support.proxy import LOOPBACK_IS_PUBLIC, NAMES, read_to_end

POSTGRES_HELLO = b"\0\0\0\x08\x04\xd2\x16\x2f"


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write(b"bye")


class WebSockets:
    """An echo server, whose first message is the Authorization that it got."""

    def __init__(self, pki):
        self.served = 0

        async def serve(peer):
            self.served += 1
            await peer.send(peer.request_headers.get("authorization", "hello") + " the")
            async for message in peer:
                await peer.send(message)

        async def listen():
            return await websockets.serve(serve, "127.0.0.1", 0, ssl=pki.server_context(NAMES), max_size=None)

        self.port = run(listen()).sockets[0].getsockname()[1]

    def open(self, proxy, host, **options):

        async def connect():
            return await websockets.connect(
                f"wss://{host}:{self.port}/", sock=proxy.connect(host, self.port), ssl=proxy.contexts[None],
                server_hostname=host, max_size=None, **options)
        return run(connect())


@pytest.fixture
def sockets(pki):
    return WebSockets(pki)


def test_p15_websocket_works_only_to_a_trusted_host(proxy, sockets):
    with pytest.raises(websockets.InvalidStatusCode, match="403"):
        sockets.open(proxy, "ro.test")
    assert sockets.served == 0
    peer = sockets.open(proxy, "rw.test")
    assert run(peer.recv()) == "hello the"
    message = random.Random(15).randbytes(3 << 20)
    run(peer.send(message))
    assert run(peer.recv()) == message
    run(peer.close())
    assert peer.close_code == 1000
    assert [(record["status"], record["upgrade"]) for record in proxy.decisions(2)] == [(403, True), (101, True)]
    assert [record["host"] for record in proxy.records() if record["type"] == "open"] == ["rw.test"]


def test_a_secret_is_masked_in_messages_and_revoking_it_closes_the_socket(start_proxy, sockets, tmp_path):
    seals = tmp_path / "seals.json"
    seals.write_text("{}")
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--seals", seals])
    peer = sockets.open(proxy, "rw.test", extra_headers={"Authorization": proxy.seal("the-secret", "--name", "T")})
    assert run(peer.recv()) == "********** the"
    run(peer.send("x" * 70000 + "the-secret"))
    assert run(peer.recv()) == "x" * 70000 + "**********"
    seals.write_text('{"T": null}')
    proxy.reload()
    with pytest.raises(websockets.ConnectionClosedError):
        run(peer.recv())


def test_p27_removing_a_host_reaches_open_connections(start_proxy, origin, sockets, cleanup, protocol):
    raw = cleanup.enter_context(Server(echo))
    proxy = start_proxy({"allowedHosts": ["rw.test", f"rw.test:{raw.port}", "other.test"]})
    client = proxy.https("rw.test", origin.port, protocol)
    assert client.post().status == 200
    removed, kept = sockets.open(proxy, "rw.test"), sockets.open(proxy, "other.test")
    assert run(removed.recv()) == run(kept.recv())
    tunnel = proxy.connect("rw.test", raw.port)
    tunnel.sendall(POSTGRES_HELLO)
    assert tunnel.recv(8) == POSTGRES_HELLO

    assert "version 2 is in force" in proxy.reload({"allowedHosts": ["other.test"]})
    assert client.post().verdict == (403, "write_to_untrusted_host")
    assert len(origin.requests) == 1
    with pytest.raises(websockets.ConnectionClosedError):
        run(removed.recv())
    with pytest.raises(ConnectionResetError):
        tunnel.recv(1)
    run(kept.send("still here"))
    assert run(kept.recv()) == "still here"


def test_no_other_upgrade_becomes_a_tunnel(proxy, origin):
    headers = [("connection", "upgrade"), ("upgrade", "SPDY/3.1")]
    assert proxy.https("ro.test", origin.port).get(headers=headers).verdict == (403, "write_to_untrusted_host")
    assert proxy.https("rw.test", origin.port).get(headers=headers).status == 200
    assert [request.headers.get("upgrade") for request in origin.requests] == [None]


@pytest.mark.parametrize("hello", [POSTGRES_HELLO, b"SSH-2.0-OpenSSH_9.2\r\n", b"GET key\r\n", b"ping"])
@pytest.mark.parametrize("tls", [False, True])
def test_another_protocol_passes_only_to_a_named_port(start_proxy, cleanup, pki, hello, tls):
    named, unnamed = (cleanup.enter_context(Server(echo, tls and pki.server_context(NAMES) or None)) for _ in "ab")
    proxy = start_proxy({"allowedHosts": ["rw.test", f"rw.test:{named.port}"]})

    def send(host, port, data):
        sock = proxy.secure(proxy.connect(host, port), host, None) if tls else proxy.connect(host, port)
        sock.sendall(data)
        return sock

    for host, port in [("rw.test", unnamed.port), ("ro.test", named.port)]:
        assert read_to_end(send(host, port, hello + b"\r\n")) == b""
    assert (named.connections, unnamed.connections) == (0, 0)
    assert [(r["type"], r["reason"]) for r in proxy.decisions(2)] == [("tunnel", "write_to_untrusted_host")] * 2
    assert send("rw.test", named.port, hello).recv(100) == hello


def test_web_ports_never_carry_another_protocol(start_proxy, cleanup):
    web = cleanup.enter_context(Server(echo, port=443))
    proxy = start_proxy({"allowedHosts": ["rw.test:443"]})
    sock = proxy.connect("rw.test", 443)
    sock.sendall(POSTGRES_HELLO)
    assert read_to_end(sock) == b""
    assert (web.connections, proxy.decisions(1)[0]["decision"]) == (0, "deny")


def test_a_tunnel_carries_bulk_data_and_half_closes(start_proxy, cleanup):
    server = cleanup.enter_context(Server(echo))
    proxy = start_proxy({"allowedHosts": [f"rw.test:{server.port}"]})
    data = POSTGRES_HELLO + random.Random(1).randbytes(32 << 20)
    sock = proxy.connect("rw.test", server.port)
    writer = threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR)))
    writer.start()
    time.sleep(0.3)
    assert sock.makefile("rb").read() == data + b"bye"
    record = wait_for(lambda: [record for record in proxy.records() if record.get("bytesOut")])[0]
    assert (record["bytesOut"], record["bytesIn"], record.get("error")) == (len(data), len(data) + 3, None)


def test_a_server_may_speak_first_and_a_slow_https_client_is_still_intercepted(start_proxy, cleanup, origin):
    async def greet(reader, writer):
        writer.write(b"220 ready\r\n")
        await echo(reader, writer)

    server = cleanup.enter_context(Server(greet))
    proxy = start_proxy({"allowedHosts": [f"rw.test:{server.port}", f"rw.test:{origin.port}"]})
    mail = proxy.connect("rw.test", server.port)
    assert mail.recv(100) == b"220 ready\r\n"
    mail.sendall(b"GET / HTTP/1.1\r\n")
    assert mail.recv(100) == b"GET / HTTP/1.1\r\n"

    slow = proxy.connect("rw.test", origin.port)
    time.sleep(0.3)
    headers = [("authorization", proxy.seal("the-secret"))]
    assert proxy.https("rw.test", origin.port, sock=slow).get(headers=headers).status == 200
    assert origin.requests[0].headers["authorization"] == "the-secret"
