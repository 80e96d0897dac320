"""Origins that bend the rules: what is relayed, what is refused, and what the record says."""
import functools
import random
import socket
import subprocess
import time

import h2.errors
import pytest

from support.basics import SANITIZED, memory_kib, wait_for
from support.origins import Origin, Server
from support.proxy import PROXY

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
HELLO = b"5\r\nhello\r\n0\r\n\r\n"


class Scripted(Server):
    """Answers each request with `response`, and then closes if `closes`."""

    def __init__(self, tls=None, response=b"", closes=False):
        self.response, self.closes = response, closes
        super().__init__(self._serve, tls)

    async def _serve(self, reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(self.response)
            await writer.drain()
            if self.closes:
                return


@pytest.fixture
def scripted(pki, cleanup):
    return cleanup.enter_context(Scripted(pki.server_context(["ro.test"])))


@pytest.mark.parametrize("response", [
    OK + b"X-Note : a\r\nContent-Length: 5\r\n\r\nhello",
    OK + b"X-Note: a\r\nContent-Length: 99\r\n" + CHUNKED + b"\r\n" + HELLO,
    b"HTTP/1.1 200 OK\nX-Note: a\nContent-Length: 5\n\nhello",
    OK + b"X-Note:\r\n  a\r\nContent-Length: 5\r\n\r\nhello",
    OK + b"X-Note: a\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
    OK + b"X-Note: a\r\nno colon\r\nbad name: 1\r\nContent-Length: 5\r\n\r\nhello",
    OK + b"X-Note: a\r\n" + CHUNKED + b"\r\n5  \nhello\n0\n\n",
])
def test_h1_a_sloppy_response_is_relayed_and_its_connection_is_not_kept(proxy, scripted, protocol, response):
    client = proxy.https("ro.test", scripted.port, protocol)
    scripted.response = response
    for _ in range(2):
        relayed = client.get()
        assert (relayed.status, relayed.body, relayed.headers["x-note"]) == (200, b"hello", "a")
    assert scripted.connections == 2
    scripted.response = OK + CHUNKED + b"\r\n" + HELLO
    assert client.get().body == client.get().body == b"hello"
    assert scripted.connections == 3


def test_h1_a_control_byte_in_a_value_passes_and_none_can_begin_a_line(proxy, scripted):
    scripted.response = OK + b"Set-Cookie: a=\x01b\r\nX-Note: a\rX-Forged: 1\0b\r\nContent-Length: 0\r\n\r\n"
    response = proxy.https("ro.test", scripted.port).get()
    assert (response.status, response.headers["set-cookie"]) == (200, "a=\x01b")
    assert response.headers["x-note"] == "a X-Forged: 1 b"
    command = ["curl", "--silent", "--include", "--noproxy", "", "--proxy", f"127.0.0.1:{PROXY}",
               "--cacert", proxy.state / "ca.pem", f"https://ro.test:{scripted.port}/"]
    assert b"HTTP/2 200 \r\nset-cookie: a= b\r\n" in subprocess.check_output(command)


@pytest.mark.parametrize("response,cause", [
    (b"SSH-2.0-OpenSSH\r\n", b"does not begin with HTTP/1"),
    (b"HTTP/1.1 20 OK\r\n\r\n", b"status"),
    (OK + b"Content-Length: five\r\n\r\n", b"Content-Length is not a number"),
    (OK + b"Content-Length: 5\r\nContent-Length: 6\r\n\r\n", b"two different"),
    (OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n", b"Transfer-Encoding"),
])
def test_h1_a_response_that_cannot_be_read_has_a_reason_of_its_own(proxy, scripted, response, cause):
    scripted.response = response
    relayed = proxy.https("ro.test", scripted.port).get()
    assert relayed.verdict == (502, "malformed_response") and cause in relayed.body
    assert [(record["decision"], record["error"]) for record in proxy.decisions(1)] == [("allow", "malformed_response")]


def sloppy_response(choose):
    def end():
        return choose.choice([b"\r\n"] * 4 + [b"\n"])

    body = choose.randbytes(choose.randrange(1, 60))
    length = choose.choice([b"Content-Length: %d", b"content-length:%d", b"Content-Length:\t0%d "]) % len(body)
    chunked = choose.choice([b"Transfer-Encoding: chunked", b"transfer-encoding:Chunked ",
                             b"Transfer-Encoding: identity, chunked"])
    framing = choose.choice([[], [length], [length, length], [chunked], [chunked, length], [length, chunked]])
    others = [b"X-A: 1", b"X-B : 2", b"X-C:", b"Set-Cookie: a=\x01\x7f\xff", b"X-D: 1\r\n\tfolded", b"X(E): 1",
              b"Connection: close", b"Connection: keep-alive, x-a", b"Keep-Alive: timeout=5", b"Upgrade: h2"]
    fields = framing + choose.sample(others, choose.randrange(4))
    choose.shuffle(fields)
    if chunked in framing:
        cut = choose.randrange(len(body))
        size_formats = [b"%x", b"%X", b"00%x", b"%x ", b"%x;name=value"]
        body = b"".join(choose.choice(size_formats) % len(piece) + end() + piece + end()
                        for piece in [body[:cut], body[cut:]] if piece)
        body += b"0" + end() + choose.choice([b"", b"X-Trailer: 1" + end()]) + end()
    status = choose.choice([b"HTTP/1.1 200 OK", b"HTTP/1.0 200 OK", b"HTTP/1.1 200", b"HTTP/1.1 404 ",
                            b"HTTP/1.1  500 No", b"HTTP/1.1 299 Tr\xe8s bien", b"HTTP/1.1 304 Not Modified"])
    hint = choose.choice([b""] * 4 + [b"HTTP/1.1 103 Early Hints" + end() + b"Link: </a>" + end() + end()])
    head = hint + b"".join(line + end() for line in [status, *fields, b""])
    return head + body[:choose.choice([None] * 5 + [len(body) // 2])]


def test_curl_reads_the_same_from_a_sloppy_origin_with_and_without_the_proxy(proxy, cleanup):
    def fetch(*flags):
        command = ["curl", "--silent", "--write-out", "%{http_code}", *flags, f"http://127.0.0.1:{server.port}/"]
        result = subprocess.run(command, capture_output=True)
        return result.stdout if result.returncode == 0 else None

    server, choose, whole = cleanup.enter_context(Scripted(closes=True)), random.Random(1), 0
    for _ in range(250):
        server.response = sloppy_response(choose)
        direct = fetch("--noproxy", "*")
        assert fetch("--noproxy", "", "--proxy", f"127.0.0.1:{PROXY}") == direct, server.response
        whole += direct is not None
    assert 180 < whole < 250


def test_h7_an_origin_that_requires_http1_gets_it(proxy, pki, cleanup, protocol):
    origin = cleanup.enter_context(Origin(pki.server_context(["rw.test"], ["h2", "http/1.1"])))

    @origin.route("/")
    async def old_fashioned(request):
        if request.protocol == "h2":
            return request.abort(h2.errors.ErrorCodes.HTTP_1_1_REQUIRED)
        await request.reply(200, await request.read())

    client = proxy.https("rw.test", origin.port, protocol)
    assert client.post("/", b"small").body == b"small"
    assert client.post("/", bytes(1 << 20)).body == bytes(1 << 20)
    assert [request.protocol for request in origin.requests] == ["h2", "http/1.1", "http/1.1"]


def test_h7_a_wildcard_certificate_covers_a_name_with_an_underscore(start_proxy, name_server, pki, cleanup):
    proxy = start_proxy(wrapper=name_server.wrapper)
    origin = cleanup.enter_context(Origin(pki.server_context(["*.s3.test", "*.test", "my-bucket.other.test"])))
    for host, status in [("a.my_bucket.s3.test", 502), ("my_bucket.other.test", 502), ("my_bucket.test", 502),
                         ("my_bucket.s3.test", 200)]:
        name_server.add_addresses(host, "127.0.0.1")
        assert proxy.https(host, origin.port).get().status == status
    assert len(origin.requests) == 1


def test_s12_a_certificate_with_only_a_common_name_is_refused(proxy, pki, cleanup, origin):
    unnamed = cleanup.enter_context(Origin(pki.server_context([], common_name="ro.test")))
    assert proxy.https("ro.test", unnamed.port).get().verdict == (502, "origin_tls")
    assert unnamed.requests == []
    assert proxy.https("ro.test", origin.port).get().status == 200


def test_s12_a_tls_response_with_no_length_and_no_close_notify_has_an_error_on_record(proxy, pki, cleanup):
    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(OK + b"\r\nhello")
        if b"/cut" in head:
            writer.get_extra_info("socket").shutdown(socket.SHUT_WR)
            await reader.read()

    server = cleanup.enter_context(Server(serve, pki.server_context(["ro.test"])))
    assert [proxy.https("ro.test", server.port).get(path).body for path in ["/cut", "/whole"]] == [b"hello"] * 2
    assert [record.get("error") for record in proxy.decisions(2)] == ["unconfirmed_end", None]


def test_s12_early_hints_to_a_stalled_client_do_not_pile_up(proxy, any_origin):
    sent = []

    @any_origin.route("/hints")
    async def hints(request):
        if request.protocol == "h2":  # Python's Huffman coding would take minutes.
            request.state.encoder.encode = functools.partial(request.state.encoder.encode, huffman=False)
        noise = random.Random(12)
        for _ in range(1500):
            await request.head(103, [("link", noise.randbytes(15_000).hex())])
            sent.append(1)
        await request.reply(200, b"at last")

    def origin_has_stopped():
        before = len(sent)
        time.sleep(0.5)
        return 0 < before == len(sent)

    client = proxy.https("ro.test", any_origin.port, "h2")
    assert client.get().status == 200
    before = memory_kib(proxy.pid)
    client.start("GET", "/hints", end=True)
    wait_for(origin_has_stopped, 60)
    assert SANITIZED or memory_kib(proxy.pid, "VmHWM") - before < 6 * 1024


def test_early_hints_that_had_to_wait_all_arrive(proxy, origin):
    @origin.route("/hints")
    async def hints(request):
        for _ in range(1000):
            await request.head(103, [("link", "<" + "a" * 300 + ">")])
        await request.reply(200)

    client = proxy.https("ro.test", origin.port, "h2")
    client.start("GET", "/hints", end=True)
    assert [client.next_event().status for _ in range(1001)] == [103] * 1000 + [200]
