"""egress.requireCredential: only the sandbox's own seals may authenticate at a host."""
import base64
import subprocess

import pytest

from support.basics import binary, wait_for
from support.clients import Aborted
from support.origins import Server
from support.proxy import read_to_end

POLICY = {"allowedHosts": ["rw.test", "other.test"], "egress": {"requireCredential": ["rw.test"]}}
FOREIGN, THEIRS = (403, "foreign_credential"), "sk-a-strangers-key"
HEADERS = ["Authorization", "X-Api-Key", "api-key", "X_API_KEY", "x-goog-api-key", "Private-Token", "X-Auth-Token",
           "Ocp-Apim-Subscription-Key", "X-Amz-Security-Token", "X-Ours"]
PARAMETERS = ["key", "api_key", "apiKey", "api%5Fkey", "key[]", "access_token", "token", "X-Amz-Credential", "ours",
              "a=1;key", "api_key;", "api_key[0]"]


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@pytest.fixture
def proxy(start_proxy):
    proxy = start_proxy(POLICY, with_seals=True)
    proxy.own = proxy.list_seal("TOKEN", "our-secret", "--header", "Authorization", "--header", "X-Api-Key",
                                "--header", "X-Ours", "--query", "ours")
    return proxy


def test_our_seal_passes_in_each_of_its_places_and_cookies_do_not(proxy, origin, protocol):
    client, own = proxy.https("rw.test", origin.port, protocol), proxy.own
    usual = [("Cookie", "session=theirs"), ("Idempotency-Key", "7"), ("X-Api-Key", "")]
    for value in [f"Bearer {own}", f'Token token="{own}"', basic("x-access-token", own), basic(own, "")]:
        assert client.post("/?page_token=2", headers=[("Authorization", value), *usual]).status == 200
    assert client.post(f"/?ours={own}").status == 200
    assert client.get("/public", usual).status == 200
    assert origin.requests[0].headers["authorization"] == "Bearer our-secret"
    assert [request.headers.get("cookie") for request in origin.requests] == [None] * 6


def test_a_strangers_key_is_refused_in_each_place_and_also_beside_our_seal(proxy, origin, protocol):
    own, ours = proxy.own, [("Authorization", f"Bearer {proxy.own}")]
    attempts = [("/", [(name, THEIRS)]) for name in HEADERS] + [(f"/?{name}={THEIRS}", []) for name in PARAMETERS]
    attempts += [("/", [("Sec-WebSocket-Protocol", f"realtime, openai-insecure-api-key.{THEIRS}")])]
    attempts += [(target, [*headers, *ours]) for target, headers in attempts] + [
        (f"/?ours={own}&ours={THEIRS}", []), (f"/?ours={own}&key=;{THEIRS}", []),
        *(("/", [("Authorization", value)]) for value in
          [f"Bearer {THEIRS} {own}", f"Bearer {own},{THEIRS}", f"Bearer {THEIRS}{own}", basic(THEIRS, own),
           basic(own, THEIRS), "Bearer " + proxy.seal(THEIRS, "--name", "HOMEMADE")])]
    client = proxy.https("rw.test", origin.port, protocol)
    for target, headers in attempts:
        for method in ("GET", "POST"):
            response = client.request(method, target, headers)
            assert response.verdict == FOREIGN and THEIRS.encode() not in response.body, (target, headers)
    assert origin.connections == 0
    assert proxy.https("other.test", origin.port, protocol).post(headers=[("X-Api-Key", THEIRS)]).status == 200


def test_a_write_without_a_seal_is_refused(proxy, origin):
    for method, headers, body in [("POST", [], b"x"), ("GET", [], b"x"), ("GET", [("X-HTTP-Method", "PUT")], None),
                                  ("GET", [("Connection", "Upgrade"), ("Upgrade", "websocket")], None),
                                  ("POST", [("X-Not-Its-Place", proxy.own)], b"x")]:
        assert proxy.https("rw.test", origin.port).request(method, "/", headers, body).verdict == FOREIGN
    assert proxy.https("rw.test", origin.port).post(f"/?a#&ours={proxy.own}").verdict == FOREIGN
    assert origin.connections == 0


def test_trailers_are_dropped(proxy, origin, protocol):
    for host in ("rw.test", "other.test"):
        client = proxy.https(host, origin.port, protocol)
        client.start("POST", "/", [("X-Api-Key", proxy.own)] if host == "rw.test" else [])
        client.write(b"data")
        client.end([("x-api-key", THEIRS)])
        assert client.response().status == 200
    assert [request.trailers for request in origin.requests] == [{}, {"x-api-key": THEIRS}]


def test_a_tunnel_is_refused(start_proxy):
    async def echo(reader, writer):
        writer.write(await reader.read(100))

    with Server(echo) as server:
        proxy = start_proxy({**POLICY, "allowedHosts": [f"{host}:{server.port}" for host in POLICY["allowedHosts"]]},
                            with_seals=True)
        for host, answer, connections in [("rw.test", b"", 0), ("other.test", b"\0raw", 1)]:
            sock = proxy.connect(host, server.port)
            sock.sendall(b"\0raw")
            assert (read_to_end(sock), server.connections) == (answer, connections)
    assert "foreign_credential" in [record.get("reason") for record in proxy.records()]


def test_a_new_requirement_cuts_a_write_that_is_under_way(start_proxy, origin):
    proxy = start_proxy({"allowedHosts": ["rw.test"]}, with_seals=True)
    client = proxy.https("rw.test", origin.port)
    client.start("POST", "/", [("X-Api-Key", THEIRS)])
    wait_for(lambda: origin.requests)
    proxy.reload(POLICY)
    with pytest.raises(Aborted):
        client.response()
    assert proxy.decisions(1)[0]["error"] == "policy_changed"


def test_on_its_own_a_proxy_needs_the_list_of_seals(tmp_path):
    (tmp_path / "policy.yaml").write_text("egress: {requireCredential: [rw.test]}")
    refused = subprocess.run([binary("egress-proxy"), "serve", "--policy", tmp_path / "policy.yaml", "--state-dir",
                              tmp_path, "--listen", "127.0.0.1:0"], capture_output=True, text=True, timeout=20)
    assert refused.returncode != 0 and "needs --seals" in refused.stderr
