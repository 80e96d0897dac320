"""What a response to a request with a credential gives away, and what it keeps intact."""
import asyncio
import gzip
import json
import random
import string
import struct
import urllib.parse
import zlib

import pytest

from support.clients import Aborted

SECRET = "sk_a/b+c4Zq=="
MASK = b"*" * len(SECRET)
GZIP = ("content-encoding", "gzip")


@pytest.fixture
def sealed(proxy):
    return [("authorization", proxy.seal(SECRET, "--query", "key"))]


def serve(origin, status, body, headers=()):
    @origin.route("/")
    async def reply(request):
        await request.read()
        await request.reply(status, body, headers)


def piece_sizes(client, target, headers):
    client.start("GET", target, [*headers, ("te", "trailers")], end=True)
    assert client.next_event().status == 404
    sizes = []
    while isinstance(event := client.next_event(), bytes):
        sizes.append(len(event))
    return tuple(sizes)


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_s1_guessing_at_a_host_that_reflects_tells_nothing(proxy, any_origin, protocol, sealed, coding):
    @any_origin.route("/")
    async def reflect(request):
        text = b"no such item: " + urllib.parse.unquote_to_bytes(request.path[1:])
        await request.head(404, [("content-encoding", coding)])
        await request.write(gzip.compress(text, 0) if coding == "gzip" else text)
        await request.end()

    client = proxy.https("rw.test", any_origin.port, protocol)
    # A thief learns the next character if its guess arrives in other pieces than the wrong ones do.
    for known in (SECRET[:length] for length in range(0, len(SECRET) - 1, 2)):
        guesses = [known + character for character in string.ascii_letters + string.digits + "_/+="]
        shapes = {piece_sizes(client, "/" + urllib.parse.quote(guess, safe=""), sealed) for guess in guesses}
        assert len(shapes) == 1, known
    assert client.get("/" + urllib.parse.quote(SECRET, safe=""), sealed).body == b"no such item: " + MASK


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_server_sent_events_flow_one_by_one_while_a_credential_is_masked(proxy, any_origin, protocol, sealed, coding):
    events = [b"data: one\n\n", f"data: {SECRET}\n\n".encode(), f"data: {SECRET[:4]}\r\n\r\n".encode()]
    seen = asyncio.Queue()

    @any_origin.route("/events")
    async def stream(request):
        await request.head(200, [("content-type", "text/event-stream"), ("content-encoding", coding),
                                 ("cache-control", "no-transform")])
        packer = zlib.compressobj(wbits=31)
        for event in events:
            await seen.get()
            await request.write(packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) if coding == "gzip" else event)
        await seen.get()

    @any_origin.route("/next")
    async def advance(request):
        seen.put_nowait(None)
        await request.reply()

    client = proxy.https("rw.test", any_origin.port, protocol)
    client.start("GET", "/events", sealed, end=True)
    assert client.next_event().status == 200
    for event in events:
        proxy.https("rw.test", any_origin.port).get("/next")
        assert client.read_exactly(len(event)) == event.replace(SECRET.encode(), MASK)


def test_s2_a_secret_is_masked_in_any_mix_of_escapes_and_a_part_is_not(proxy, origin, sealed):
    echoes = [SECRET.replace("=", r"\u003d"), SECRET.replace("+", r"\u002B"), urllib.parse.quote(SECRET),
              SECRET.replace("/", r"\/").replace("+", "%2b").replace("=", "&#x3D;")]
    serve(origin, 200, json.dumps([SECRET[:-1]]).encode() + " ".join(echoes).encode(), [("x-echo", echoes[0])])
    response = proxy.https("rw.test", origin.port).get("/", sealed)
    assert response.body.decode() == json.dumps([SECRET[:-1]]) + " ".join("*" * len(echo) for echo in echoes)
    assert response.headers["x-echo"] == "*" * len(echoes[0])


@pytest.mark.parametrize("size", [1000, 1 << 20])
@pytest.mark.parametrize("path,headers", [("/a.tgz", []), ("/a", [("cache-control", "public, no-transform")]),
                                          ("/a", [("content-type", "application/x-tar")])])
def test_h2_a_compressed_object_arrives_byte_for_byte(proxy, origin, protocol, sealed, path, headers, size):
    archive = gzip.compress(random.Random(2).randbytes(size)) + bytes(size % 7 * 1000)  # As tar pads it.
    serve(origin, 200, archive, [GZIP, *headers])
    response = proxy.https("rw.test", origin.port, protocol).get(path, sealed)
    assert response.body == archive
    assert (response.headers["content-encoding"], response.headers["content-length"]) == ("gzip", str(len(archive)))


def test_h2_a_compressed_object_that_holds_the_secret_never_arrives_as_it_is(proxy, origin, sealed):
    serve(origin, 200, gzip.compress(b"key=" + SECRET.encode()), [GZIP])
    response = proxy.https("rw.test", origin.port).get("/a.gz", sealed)
    assert (response.body, response.headers.get("content-encoding")) == (b"key=" + MASK, None)

    noise = random.Random(3).randbytes(1 << 20)
    serve(origin, 200, gzip.compress(noise + SECRET.encode() + noise), [GZIP])
    client, received = proxy.https("rw.test", origin.port), b""
    client.start("GET", "/a.gz", sealed, end=True)
    with pytest.raises(Aborted):
        assert client.next_event().status == 200
        while True:
            received += client.next_event()
    assert noise.startswith(zlib.decompressobj(31).decompress(received))
    assert proxy.decisions(2)[1]["error"] == "unmaskable_response"


def test_h2_a_range_of_a_compressed_object_passes_if_it_can_be_checked(proxy, origin, sealed):
    def fetch(content, first):
        archive = gzip.compress(content + random.Random(4).randbytes(5000))
        part = archive[first:2000]
        serve(origin, 206, part, [GZIP, ("content-range", f"bytes {first}-1999/{len(archive)}")])
        return part, proxy.https("rw.test", origin.port).get("/", sealed)

    part, response = fetch(b"text", 0)
    assert (response.status, response.body, response.headers["content-encoding"]) == (206, part, "gzip")
    _, response = fetch(b"text", 100)
    assert response.verdict == (502, "unmaskable_response") and b"begins at byte 0" in response.body
    _, response = fetch(SECRET.encode(), 0)
    assert response.verdict == (502, "unmaskable_response") and b"holds it" in response.body


def test_h2_raw_deflate_is_decoded(proxy, origin, sealed):
    serve(origin, 200, zlib.compress(b"key=" + SECRET.encode(), wbits=-15), [("content-encoding", "deflate")])
    assert proxy.https("rw.test", origin.port).get("/", sealed).body == b"key=" + MASK


def test_h2_a_compressed_grpc_message_is_decoded_and_masked(proxy, start_origin, sealed):
    def message(payload, compressed):
        payload = gzip.compress(payload) if compressed else payload
        return struct.pack(">BI", compressed, len(payload)) + payload

    origin = start_origin("h2")
    headers = [("content-type", "application/grpc"), ("grpc-encoding", "gzip")]
    serve(origin, 200, message(b"key=" + SECRET.encode(), True) + message(b"plain", False), headers)
    response = proxy.https("rw.test", origin.port, "h2").post("/", message(b"question", True), sealed + headers)
    assert response.body == message(b"key=" + MASK, False) + message(b"plain", False)


def test_h3_a_redirect_that_keeps_the_query_holds_the_seal_again(proxy, origin, sealed):
    @origin.route("/old")
    async def moved(request):
        query = request.target.partition("?")[2]
        await request.reply(302, headers=[("location", f"/new?{query}"), ("link", f'</page/2?{query}>; rel="next"'),
                                          ("x-echo", query)])

    seal = sealed[0][1]
    client = proxy.https("rw.test", origin.port)
    headers = client.get(f"/old?key={seal}&a=1").headers
    assert (headers["location"], headers["link"]) == (f"/new?key={seal}&a=1", f'</page/2?key={seal}&a=1>; rel="next"')
    quoted = urllib.parse.quote(SECRET, safe="")
    assert headers["x-echo"] == f"key={'*' * len(quoted)}&a=1"
    assert client.get(headers["location"]).status == 200
    assert origin.requests[-1].target == f"/new?key={quoted}&a=1"


def test_h3_a_secret_inside_another_does_not_break_its_mask(proxy, origin, sealed):
    @origin.route("/")
    async def moved(request):
        await request.reply(302, headers=[("location", request.target)])

    inner = proxy.seal(SECRET[:3], "--query", "x")
    location = proxy.https("rw.test", origin.port).get(f"/?x={inner}&key={sealed[0][1]}").headers["location"]
    assert location == f"/?x={inner}&key=" + "*" * len(urllib.parse.quote(SECRET, safe=""))


def test_a_compressed_stream_that_is_marked_no_transform_flows(proxy, origin, sealed):
    @origin.route("/watch")
    async def watch(request):
        await request.head(200, [GZIP, ("content-type", "application/json"), ("cache-control", "no-transform")])
        packer = zlib.compressobj(wbits=31)
        await request.write(packer.compress(b"{}\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        await asyncio.sleep(60)

    client = proxy.https("rw.test", origin.port)
    client.start("GET", "/watch", sealed, end=True)
    assert (client.next_event().status, client.read_exactly(3)) == (200, b"{}\n")
