"""Seals go in, real secrets arrive, and none comes back."""
import asyncio
import base64
import gzip
import json
import subprocess
import urllib.parse
import zlib

import pytest

from support.basics import SANITIZED, binary, memory_kib, wait_for
from support.proxy import LOOPBACK_IS_PUBLIC, Proxy

SECRET = "sk-live/0123456789+abcdef="
MASK = "*" * len(SECRET)


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_p20_p23_a_seal_is_swapped_in_each_form(proxy, any_origin, protocol):
    seal = proxy.seal(SECRET + "\n", "--prefix", "sk-", "--name", "TOKEN")
    assert seal.startswith("sk-nbs1_") and SECRET not in seal
    client = proxy.https("rw.test", any_origin.port, protocol)
    forms = [("authorization", "{}".format), ("authorization", "Bearer {}".format), ("x-api-key", "{}".format),
             ("authorization", "token {}".format), ("authorization", lambda value: basic(f"x-token:{value}")),
             ("authorization", lambda value: basic(f"{value}:"))]
    for name, form in forms:
        assert client.get(headers=[(name, form(seal))]).status == 200
        assert any_origin.requests[-1].headers[name] == form(SECRET)
    assert [record["credentials"] for record in proxy.decisions(len(forms))] == [["TOKEN"]] * len(forms)


def test_a_seal_is_swapped_only_in_its_own_headers_and_parameters(proxy, origin):
    seal = proxy.seal(SECRET, "--header", "Private-Token", "--query", "key")
    headers = [("private-token", seal), ("authorization", seal), ("x-other", seal)]
    assert proxy.https("rw.test", origin.port).get(f"/{seal}?a=%41&key={seal}&b={seal}&", headers).status == 200
    [request] = origin.requests
    assert request.target == f"/{seal}?a=%41&key={urllib.parse.quote(SECRET, safe='')}&b={seal}&"
    assert [request.headers[name] for name, _ in headers] == [SECRET, seal, seal]
    assert "0123456789" not in proxy.audit_file.read_text()


def test_p21_a_seal_in_a_body_or_a_foreign_header_travels_on_as_ciphertext(proxy, origin):
    seal = proxy.seal(SECRET, host="other.test")
    body = json.dumps({"history": f"my key is {seal}"}).encode()
    assert proxy.https("rw.test", origin.port).post("/", body, [("x-note", seal)]).status == 200
    assert (origin.requests[0].body, origin.requests[0].headers["x-note"]) == (body, seal)
    assert proxy.decisions(1)[0]["credentials"] == []


def test_p24_a_seal_for_elsewhere_or_for_plain_http_is_refused(proxy, origin, start_origin, protocol):
    plain = start_origin(None)
    seal = proxy.seal(SECRET, "--name", "TOKEN", "--query", "key", "--header", "X-Own")
    client = proxy.https("ro.test", origin.port, protocol)
    responses = [client.get(headers=[("authorization", f"Bearer {seal}")]), client.get(f"/?key={seal}"),
                 client.get(headers=[("x-own", seal)]), client.get(headers=[("authorization", basic(f"a:{seal}"))]),
                 proxy.plain().get(f"http://rw.test:{plain.port}/", [("x-own", seal)])]
    for response in responses:
        assert response.verdict == (403, "credential_wrong_destination")
        assert b'"TOKEN" goes only over HTTPS to its hosts (rw.test)' in response.body
    assert origin.connections == plain.connections == 0
    assert proxy.https("rw.test", origin.port, protocol).get(headers=[("x-own", seal)]).status == 200


def test_h4_a_seal_is_swapped_as_any_word_of_its_header_and_when_percent_encoded(proxy, origin):
    seal = proxy.seal(SECRET, "--query", "key")
    client = proxy.https("rw.test", origin.port)
    for form in ["Token token={}", 'Token token="{}"', 'Token token="{}", nonce="7"', "Key id:{}"]:
        assert client.get(headers=[("authorization", form.format(seal))]).status == 200
        assert origin.requests[-1].headers["authorization"] == form.format(SECRET)
    assert client.get("/?key=" + seal.replace("_", "%5F")).status == 200
    assert origin.requests[-1].target == "/?key=" + urllib.parse.quote(SECRET, safe="")
    assert client.get(headers=[("authorization", 'Token token="{}"'.format(proxy.seal('a"b')))]).status == 200
    assert origin.requests[-1].headers["authorization"] == r'Token token="a\"b"'


def test_s8_the_record_of_a_refused_request_names_its_credentials(proxy, origin):
    one, two = proxy.seal(SECRET, "--name", "ONE"), proxy.seal(SECRET, "--name", "TWO")
    headers = [("authorization", one), ("x-api-key", two)]
    assert proxy.https("ro.test", origin.port).post("/", b"x", headers).status == 403
    assert proxy.https("ro.test", origin.port).get("/", headers).status == 403
    assert origin.connections == 0
    assert proxy.https("rw.test", origin.port).post("/", b"x", headers).status == 200
    assert [(record["decision"], record["credentials"]) for record in proxy.decisions(3)] == [
        ("deny", ["ONE", "TWO"]), ("deny", ["ONE", "TWO"]), ("allow", ["ONE", "TWO"])]


def test_a_seal_that_is_damaged_expired_or_from_another_proxy_is_refused(start_proxy, origin, pki, tmp_path):
    other = Proxy(tmp_path / "other", pki, {})
    foreign = other.seal(SECRET)
    other.stop()
    proxy = start_proxy()
    good = proxy.seal(SECRET, "--ttl", "1h")
    client = proxy.https("rw.test", origin.port)
    for seal in [foreign, good[:-4], good + "AAAA", "nbs1_", proxy.seal(SECRET, "--ttl", "0")]:
        assert client.get(headers=[("x-api-key", seal)]).verdict == (403, "credential_invalid")
    assert origin.connections == 0
    assert client.get(headers=[("x-api-key", good)]).status == 200


def test_rotation_and_revocation_reach_a_client_that_keeps_its_first_seal(start_proxy, origin, tmp_path):
    seals = tmp_path / "seals.json"
    seals.write_text("{}")
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--seals", seals])
    headers = [("authorization", proxy.seal("first-secret", "--name", "TOKEN"))]
    client = proxy.https("rw.test", origin.port)
    assert client.get(headers=headers).status == 200

    seals.write_text(json.dumps({"TOKEN": proxy.seal("second-secret", "--name", "TOKEN")}))
    proxy.reload()
    assert client.get(headers=headers).status == 200
    # Anyone with the public key can make a seal of that name. Its own hosts then count for nothing.
    forged = [("authorization", proxy.seal("x", "--name", "TOKEN", host="ro.test"))]
    assert proxy.https("ro.test", origin.port).get(headers=forged).reason == "credential_wrong_destination"

    seals.write_text(json.dumps({"TOKEN": None}))
    proxy.reload()
    assert client.get(headers=headers).verdict == (403, "credential_invalid")
    assert [request.headers["authorization"] for request in origin.requests] == ["first-secret", "second-secret"]


def test_p17_a_redirect_is_relayed_and_the_secret_does_not_follow_it(proxy, origin):
    @origin.route("/moved")
    async def moved(request):
        await request.reply(307, headers=[("location", f"https://other.test:{origin.port}/new")])

    headers = [("authorization", proxy.seal(SECRET))]
    response = proxy.https("rw.test", origin.port).get("/moved", headers)
    assert (response.status, response.headers["location"]) == (307, f"https://other.test:{origin.port}/new")
    assert proxy.https("other.test", origin.port).get("/new", headers).status == 403
    assert proxy.https("other.test", origin.port).get("/new").status == 200
    assert [(request.host.split(":")[0], request.headers.get("authorization")) for request in origin.requests] == [
        ("rw.test", SECRET), ("other.test", None)]


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate"])
def test_p22_an_echoed_secret_never_reaches_the_client(proxy, any_origin, protocol, coding):
    @any_origin.route("/")
    async def echo(request):
        secret = request.headers["x-api-key"]
        text = (f"<{secret}><{request.headers['authorization']}><{request.target}>"
                f"<{secret.replace('/', chr(92) + '/')}>{secret[:5]}").encode()
        body = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[coding](text)
        await request.head(103, [("x-early", secret)])
        await request.head(200, [("x-echo", f"key={secret}"), ("content-encoding", coding)])
        for at in range(0, len(body), 7):
            await request.write(body[at:at + 7])
            await asyncio.sleep(0.001)
        await request.end([("x-late", secret)])

    seal = proxy.seal(SECRET, "--query", "key")
    client = proxy.https("rw.test", any_origin.port, protocol)
    client.start("GET", f"/?key={seal}", [("x-api-key", seal), ("authorization", basic(f"me:{seal}")),
                                          ("accept-encoding", "br, gzip;q=0.8, zstd, deflate, *")], end=True)
    assert client.next_event().headers["x-early"] == MASK
    response = client.response()
    token = base64.b64encode(f"me:{SECRET}".encode()).decode()
    masked_token = "*" * len(token.rstrip("=")) + "=" * token.count("=")
    assert response.body.decode() == f"<{MASK}><Basic {masked_token}></?key={MASK}******><{MASK}*>sk-li"
    assert (response.headers["x-echo"], response.trailers) == (f"key={MASK}", {"x-late": MASK})
    assert response.headers.get("content-encoding", "identity") == "identity"
    assert any_origin.requests[0].headers["accept-encoding"] == "gzip;q=0.8, deflate"
    proxy.decisions(1)
    assert "0123456789" not in proxy.audit_file.read_text() + proxy.log.read_text()


def test_an_encoding_that_could_hide_the_secret_is_a_502_only_when_one_was_sent(proxy, origin):
    @origin.route("/")
    async def encoded(request):
        await request.reply(200, SECRET.encode(), [("content-encoding", urllib.parse.unquote(request.path[1:]))])

    headers = [("authorization", proxy.seal(SECRET))]
    for path in ["/br", "/gzip,%20gzip", "/gzip"]:
        response = proxy.https("rw.test", origin.port).get(path, headers)
        assert response.verdict == (502, "unmaskable_response") and SECRET.encode() not in response.body
    response = proxy.https("rw.test", origin.port).get("/br", [("accept-encoding", "br")])
    assert (response.body, origin.requests[-1].headers["accept-encoding"]) == (SECRET.encode(), "br")


def test_a_compression_bomb_is_decoded_no_faster_than_it_is_read(proxy, origin, protocol):
    bomb = gzip.compress(bytes(1 << 20)) * 100 + gzip.compress(SECRET.encode())

    @origin.route("/bomb")
    async def send_bomb(request):
        await request.reply(200, bomb, [("content-encoding", "gzip")])

    client = proxy.https("rw.test", origin.port, protocol)
    headers = [("authorization", proxy.seal(SECRET))]
    assert client.get("/", headers).status == 200
    before = memory_kib(proxy.pid)
    client.start("GET", "/bomb", headers, end=True)
    wait_for(lambda: len(origin.requests) == 2)
    body = client.response().body
    assert (len(body), body[-len(MASK):]) == ((100 << 20) + len(MASK), MASK.encode())
    assert SANITIZED or memory_kib(proxy.pid, "VmHWM") - before < 16 * 1024


@pytest.mark.parametrize("secret,flags,cause", [
    ("", [], "the secret is empty"),
    ("line one\nline two", [], "line end"),
    ("a-secret", ["--host", "https://rw.test/v1"], 'write the host alone: "rw.test"'),
    ("a-secret", ["--header", "Host"], "not a header that can carry a credential"),
    ("a-secret", ["--ttl", "90"], "not a duration with a unit"),
])
def test_seal_names_the_cause_of_bad_input_and_never_the_secret(proxy, secret, flags, cause):
    command = [binary("egress-proxy"), "seal", "--public-key", proxy.state / "seal.pub", "--host", "rw.test"]
    result = subprocess.run(command + flags, input=secret, text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and not (secret and secret[:8] in result.stderr)
