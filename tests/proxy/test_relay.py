"""What is permitted arrives as it was sent, in every pair of protocols."""
import asyncio
import concurrent.futures
import gzip
import hashlib
import random
import socket
import subprocess
import time

import grpc
import pytest

from support.basics import SANITIZED, memory_kib, wait_for
from support.clients import Aborted, Http2Client
from support.origins import Origin, Server
from support.proxy import PROXY, read_to_end

MIB = 1 << 20


def test_p7_a_gzip_upload_beside_a_credential_is_unchanged(proxy, any_origin, protocol):
    body = gzip.compress(random.Random(7).randbytes(300_000))
    headers = [("content-encoding", "gzip"), ("authorization", "Bearer " + proxy.seal("the-secret"))]
    assert proxy.https("rw.test", any_origin.port, protocol).post("/", body, headers).status == 200
    [request] = any_origin.requests
    assert (request.body, request.headers["content-encoding"]) == (body, "gzip")
    assert request.headers["content-length"] == str(len(body))


def test_p8_a_large_download_to_a_slow_reader_is_exact_in_flat_memory(proxy, any_origin, protocol):
    block = random.Random(8).randbytes(MIB)
    # The Python HTTP/2 origin is slow; the benchmark moves a whole gigabyte in every pair.
    count = 1024 if protocol == "http/1.1" == any_origin.protocol and not SANITIZED else 48

    @any_origin.route("/big")
    async def big(request):
        await request.head(200)
        for _ in range(count):
            await request.write(block)
        await request.end()

    client = proxy.https("ro.test", any_origin.port, protocol)
    assert client.get().status == 200
    before = memory_kib(proxy.pid)
    client.start("GET", "/big", end=True)
    assert client.next_event().status == 200
    time.sleep(0.5)
    received, expected = hashlib.sha256(), hashlib.sha256()
    while isinstance(chunk := client.next_event(), bytes):
        received.update(chunk)
    for _ in range(count):
        expected.update(block)
    assert received.digest() == expected.digest()
    assert SANITIZED or memory_kib(proxy.pid, "VmHWM") - before < 4 * 1024
    assert proxy.decisions(2)[1]["bytesIn"] == count * MIB


@pytest.mark.parametrize("length", [[], [("content-length", str(2 * MIB))]])
def test_p8_an_abort_is_never_a_clean_end(proxy, any_origin, protocol, length):
    @any_origin.route("/")
    async def half(request):
        await request.head(200, length)
        await request.write(bytes(MIB))
        request.abort()

    with pytest.raises(Aborted):
        proxy.https("ro.test", any_origin.port, protocol).get()
    [record] = proxy.decisions(1)
    assert (record["decision"], record["status"], record["error"]) == ("allow", 200, "origin_closed")


def test_p8_an_http10_client_sees_an_abort_as_a_reset(proxy, start_origin):
    origin = start_origin(None)

    @origin.route("/cut")
    async def cut(request):
        await request.head(200)
        await request.write(b"half")
        request.abort()

    whole, cut_short = proxy.dial(), proxy.dial()
    whole.sendall(f"GET http://ro.test:{origin.port}/ HTTP/1.0\r\n\r\n".encode())
    assert whole.makefile("rb").read().endswith(b"\r\n\r\nok")
    cut_short.sendall(f"GET http://ro.test:{origin.port}/cut HTTP/1.0\r\n\r\n".encode())
    with pytest.raises(ConnectionResetError):
        cut_short.makefile("rb").read()


def test_p9_uploads_of_every_size_reach_a_slow_reader(proxy, any_origin, protocol):
    @any_origin.route("/")
    async def digest(request):
        await asyncio.sleep(0.5 if request.path == f"/{64 * MIB}" else 0.02)
        total = hashlib.sha256()
        async for chunk in request.chunks():
            total.update(chunk)
        await request.reply(200, total.digest())

    client = proxy.https("rw.test", any_origin.port, protocol)
    assert client.get().status == 200
    before = memory_kib(proxy.pid)
    for size in [1, 16383, 16384, 65537, MIB + 1, 64 * MIB]:
        body = (random.Random(size).randbytes(4099) * (size // 4099 + 1))[:size]
        assert client.post(f"/{size}", body).body == hashlib.sha256(body).digest()
    assert SANITIZED or memory_kib(proxy.pid, "VmHWM") - before < 16 * 1024


def test_p10_the_target_and_end_to_end_headers_are_unchanged(proxy, any_origin, protocol):
    target = "/@scope%2fpkg//a/../b;c?d=%zz&e=[]|^&&"
    headers = [("x-one", "1"), ("x-many", "a"), ("x-empty", ""), ("x-many", "b, c"), ("cookie", "a=1; b=2")]
    assert proxy.https("ro.test", any_origin.port, protocol).get(target, headers).status == 200
    [request] = any_origin.requests
    assert (request.target, request.host) == (target, f"ro.test:{any_origin.port}")
    assert [field for field in request.fields if field[0] != "Host"] == headers


def test_http1_keeps_spelling_and_raw_utf8_and_loses_hop_by_hop_fields(proxy, cleanup):
    seen = []

    async def record(reader, writer):
        seen.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.0 200 Fine\r\nX-MiXed: 1\r\nKeep-Alive: timeout=5\r\n\r\nuntil the end")

    port = cleanup.enter_context(Server(record)).port
    sock = proxy.dial()
    sock.sendall(f"GET http://ro.test:{port}/é?q=é HTTP/1.1\r\nHost: ro.test\r\nX-CaSe: v\r\nX-Hop: 1\r\n"
                 "Connection: close, X-Hop\r\nProxy-Authorization: Basic eDp5\r\n\r\n".encode())
    assert read_to_end(sock) == (b"HTTP/1.1 200 Fine\r\nX-MiXed: 1\r\nConnection: close\r\n"
                                 b"Transfer-Encoding: chunked\r\n\r\nd\r\nuntil the end\r\n0\r\n\r\n")
    assert seen == ["GET /é?q=é HTTP/1.1\r\nHost: ro.test\r\nX-CaSe: v\r\n\r\n".encode()]
    assert proxy.decisions(1)[0]["path"] == "/%C3%A9"


def test_p11_expect_continue_comes_from_the_origin_and_never_before_a_refusal(proxy, any_origin, protocol):
    @any_origin.route("/")
    async def expecting(request):
        assert request.headers["expect"] == "100-continue"
        await request.head(100)
        await request.reply(200, await request.read())

    headers = [("expect", "100-continue"), ("content-length", "4")]
    refused = proxy.https("ro.test", any_origin.port, protocol)
    refused.start("PUT", "/", headers)
    assert refused.next_event().status == 403
    assert any_origin.connections == 0
    client = proxy.https("rw.test", any_origin.port, protocol)
    client.start("PUT", "/", headers)
    assert client.next_event().status == 100
    client.write(b"data")
    client.end()
    assert client.response().body == b"data"


def test_p12_responses_without_a_body_leave_no_stray_bytes(proxy, any_origin, protocol):
    @any_origin.route("/")
    async def by_status(request):
        status = int(request.path[1:])
        if status == 200:
            return await request.reply(200, b"twelve bytes")
        await request.head(103, [("link", "</a>")])
        lengthy = status == 304 and request.protocol == "http/1.1" == protocol
        await request.head(status, [("content-length", "12")] * lengthy)
        await request.end()

    client = proxy.https("ro.test", any_origin.port, protocol)
    head = client.request("HEAD", "/200")
    assert (head.status, head.headers["content-length"], head.body) == (200, "12", b"")
    for status in [204, 304]:
        response = client.get(f"/{status}")
        assert (response.status, response.body) == (status, b"")
    assert client.get("/200").body == b"twelve bytes"
    assert any_origin.connections == 1


@pytest.mark.parametrize("body", [b"", b"payload"])
def test_p13_trailers_pass_both_ways(proxy, any_origin, protocol, body):
    @any_origin.route("/")
    async def echo(request):
        await request.read()
        await request.head(200)
        if request.body:
            await request.write(request.body)
        await request.end([("x-answer", request.trailers["x-question"])])

    client = proxy.https("rw.test", any_origin.port, protocol)
    client.start("POST", "/")
    if body:
        client.write(body)
    client.end([("x-question", "42")])
    response = client.response()
    assert (response.body, response.trailers) == (body, {"x-answer": "42"})


def test_p13_grpc_works_with_a_seal_in_its_metadata(proxy, pki, cleanup):
    seen = []

    def unary(request, context):
        seen.append(dict(context.invocation_metadata())["authorization"])
        context.set_trailing_metadata([("echo", seen[-1])])
        return request * 2

    def fail(_, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("t", {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Stream": grpc.stream_stream_rpc_method_handler(lambda items, _: (item[::-1] for item in items))})])
    pem = pki.issue(["rw.test", "ro.test"]).read_bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    cleanup.callback(server.stop, 0)

    def channel(host):
        trust = grpc.ssl_channel_credentials((proxy.state / "ca.pem").read_bytes())
        options = [("grpc.http_proxy", f"http://127.0.0.1:{PROXY}")]
        return cleanup.enter_context(grpc.secure_channel(f"{host}:{port}", trust, options))

    trusted = channel("rw.test")
    metadata = [("authorization", "Bearer " + proxy.seal("grpc-secret"))]
    answer, call = trusted.unary_unary("/t/Unary").with_call(b"ab", metadata=metadata, timeout=20)
    assert (answer, seen) == (b"abab", ["Bearer grpc-secret"])
    assert dict(call.trailing_metadata())["echo"] == "Bearer ***********"
    items = [b"abc", bytes(range(256)) * 4000, b""]
    assert list(trusted.stream_stream("/t/Stream")(iter(items), 20, metadata)) == [item[::-1] for item in items]
    for stub, code in [(trusted.unary_unary("/t/Fail"), "NOT_FOUND"),
                       (channel("ro.test").unary_unary("/t/Unary"), "PERMISSION_DENIED")]:
        with pytest.raises(grpc.RpcError) as failure:
            stub(b"", timeout=20)
        assert failure.value.code().name == code
    assert len(seen) == 1


@pytest.mark.parametrize("masked", [False, True])
def test_p14_events_are_not_delayed_and_a_silent_stream_stays_open(start_proxy, any_origin, protocol, masked):
    # The proxy's clock, and its sleeps, run 400 times as fast. The sanitizers' runtime can't share that.
    library = subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    proxy = start_proxy(wrapper=[] if SANITIZED else ["env", f"LD_PRELOAD={library}", "FAKETIME=+0 x400"])
    first_arrived = []

    @any_origin.route("/events")
    async def events(request):
        await request.head(200, [("content-type", "text/event-stream")])
        await request.write(b"data: one secret\n\n")
        while not first_arrived:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0 if SANITIZED else 1.6)
        await request.write(b"data: two\n\n")
        await request.end()

    headers = [("authorization", proxy.seal("secret-value"))] * masked

    def open_stream():
        """At this speed a busy machine can miss the time limits of the handshakes."""
        try:
            client = proxy.https("rw.test", any_origin.port, protocol)
            client.start("GET", "/events", headers, end=True)
            return client.next_event().status == 200 and client
        except (OSError, Aborted, AssertionError):
            return None

    client = wait_for(open_stream)
    assert client.read_exactly(18) == b"data: one secret\n\n"
    first_arrived.append(True)
    assert client.read_exactly(11) == b"data: two\n\n"
    assert client.next_event() == {}
    [record] = wait_for(lambda: [r for r in proxy.records() if r.get("status") == 200 and "error" not in r])
    assert SANITIZED or record["durationMs"] > 600_000


def test_p16_a_read_survives_a_closing_connection_and_a_write_is_never_repeated(proxy, any_origin, protocol):
    @any_origin.route("/drop")
    async def drop_if_reused(request):
        await request.read()
        if any(other.connection is request.connection for other in any_origin.requests[:-1]):
            return request.drop_connection()
        await request.reply(200, b"fresh")

    client = proxy.https("rw.test", any_origin.port, protocol)
    assert client.get().status == 200
    any_origin.close_connections()
    assert client.get().status == 200
    assert client.get("/drop").body == b"fresh"
    assert client.post("/drop").verdict == (502, "origin_unreachable")
    assert [request.method for request in any_origin.requests].count("POST") == 1
    assert proxy.decisions(4)[3] | {"decision": "allow", "error": "origin_closed"} == proxy.decisions(4)[3]


def test_a_stream_that_the_origin_refused_unseen_is_sent_again(proxy, start_origin):
    origin = start_origin("h2")

    @origin.route("/")
    async def refuse_once(request):
        if len(origin.requests) == 1:
            return request.abort(7)
        await request.reply(200, await request.read())

    assert proxy.https("rw.test", origin.port).post(body=b"once").body == b"once"


def test_origin_connections_are_pooled_by_name_and_sessions_resumed(proxy, any_origin):
    for host in ["rw.test", "ro.test"] * 3:
        assert proxy.https(host, any_origin.port).get().status == 200
    assert any_origin.connections == 2
    assert len({(request.host, request.connection) for request in any_origin.requests}) == 2
    resumed = [writer.get_extra_info("ssl_object").session_reused for writer in any_origin.writers]
    any_origin.close_connections()
    assert proxy.https("ro.test", any_origin.port).get().status == 200
    assert resumed + [any_origin.writers[-1].get_extra_info("ssl_object").session_reused] == [False, False, True]


def test_a_stalled_stream_does_not_starve_its_neighbours(proxy, any_origin):
    @any_origin.route("/big")
    async def big(request):
        await request.reply(200, bytes(16 * MIB))

    client = proxy.https("ro.test", any_origin.port, "h2")
    stalled = client.start("GET", "/big", end=True)
    assert len(client.get("/big").body) == 16 * MIB
    client.stream = stalled
    assert len(client.response().body) == 16 * MIB


def test_a_client_that_leaves_cancels_the_request(proxy, any_origin, protocol):
    @any_origin.route("/")
    async def endless(request):
        await request.head(200)
        for _ in range(3000):
            await request.write(b"tick")
            await asyncio.sleep(0.01)

    client = proxy.https("ro.test", any_origin.port, protocol)
    client.start("GET", "/", end=True)
    assert client.next_event().status == 200
    client.sock.close()
    assert proxy.decisions(1)[0]["error"] == "client_closed"
    assert proxy.metric("requests_in_flight") == 0


def test_pipelined_requests_and_a_half_close_get_every_answer_in_order(proxy, start_origin):
    origin = start_origin(None)
    sock = proxy.dial()
    sock.sendall(b"".join(
        f"{method} http://ro.test:{origin.port}/ HTTP/1.1\r\nHost: ro.test\r\nContent-Length: 0\r\n\r\n".encode()
        for method in ["GET", "POST", "GET"] * 20))
    sock.shutdown(socket.SHUT_WR)
    assert [part[:3] for part in read_to_end(sock).split(b"HTTP/1.1 ")[1:]] == [b"200", b"403", b"200"] * 20


def test_cleartext_http2_is_judged_like_the_rest(proxy, start_origin):
    origin = start_origin(None, cleartext_http2=True)
    for host, status in [("ro.test", 403), ("rw.test", 200)]:
        assert Http2Client(proxy.connect(host, origin.port), host, "http").post().status == status
    assert [(request.host, request.protocol) for request in origin.requests] == [("rw.test", "h2")]


def test_an_origin_that_does_not_verify_gets_nothing(start_proxy, pki, tmp_path, cleanup, origin):
    proxy = start_proxy()
    stranger = type(pki)(tmp_path / "stranger")
    for tls, why in [(stranger.server_context(["rw.test"]), "issuer"), (pki.server_context(["ro.test"]), "mismatch"),
                     (pki.server_context(["rw.test"], days=-1), "expired"), (None, "handshake")]:
        bad = cleanup.enter_context(Origin(tls))
        response = proxy.https("rw.test", bad.port).get(headers=[("authorization", proxy.seal("the-secret"))])
        assert response.verdict == (502, "origin_tls") and why in response.body.decode()
        assert bad.requests == []
    assert proxy.https("rw.test", 1).get().verdict == (502, "origin_unreachable")
    assert proxy.https("rw.test", origin.port).get().status == 200


@pytest.mark.parametrize("answer", [
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nX: " + b"x" * 70000 + b"\r\n\r\n",
    b"SSH-2.0-OpenSSH\r\n"], ids=["ambiguous", "unasked upgrade", "huge head", "not HTTP"])
def test_a_response_that_cannot_be_trusted_is_a_502(proxy, cleanup, answer):
    async def respond(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)

    port = cleanup.enter_context(Server(respond)).port
    assert proxy.plain("ro.test").get(f"http://ro.test:{port}/").verdict == (502, "malformed_response")
