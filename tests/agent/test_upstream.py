"""--upstream-proxy, through a real Squid with a password."""
import pathlib

import pytest

from support.nimbus import Server
from support.origins import Origin, Server as RawServer
from support.peers import Squid
from support.proxy import LOOPBACK_IS_PUBLIC, read_to_end

NAMES = ["ro.test", "rw.test", "only.corp.test", "blocked.corp.test", "direct.corp.test"]


@pytest.fixture
def origin(pki, cleanup):
    return cleanup.enter_context(Origin(pki.server_context(NAMES, ["h2", "http/1.1"])))


@pytest.fixture
def plain(cleanup):
    return cleanup.enter_context(Origin())


@pytest.fixture
def speaks_first(cleanup):
    async def greet(_, writer):
        writer.write(b"SSH-2.0-test\r\n")
    return cleanup.enter_context(RawServer(greet))


@pytest.fixture
def squid(cleanup, origin, speaks_first):
    return Squid(cleanup, f"127.0.0.1 {' '.join(NAMES)} intranet\n", [origin.port, speaks_first.port])


def test_https_plain_http_and_tunnels_go_through_it(start_proxy, squid, origin, plain, speaks_first):
    proxy = start_proxy({"allowedHosts": ["rw.test", f"rw.test:{speaks_first.port}"]},
                        flags=[*LOOPBACK_IS_PUBLIC, "--upstream-proxy", squid.url,
                               "--no-proxy", "x.test,other.test,"])
    bearer = [("authorization", f"Bearer {proxy.seal('real-value')}")]
    assert proxy.https("rw.test", origin.port).post("/write", headers=bearer).status == 200
    assert proxy.https("ro.test", origin.port).post("/write").verdict == (403, "write_to_untrusted_host")
    assert proxy.https("only.corp.test", origin.port).get("/unresolved").status == 200
    assert proxy.plain(f"ro.test:{plain.port}").get(f"http://ro.test:{plain.port}/a?b").status == 200
    assert proxy.plain(f"other.test:{plain.port}").get(f"http://other.test:{plain.port}/direct").status == 200
    assert read_to_end(proxy.connect("rw.test", speaks_first.port)) == b"SSH-2.0-test\r\n"
    assert [(each.path, each.headers.get("authorization")) for each in origin.requests] == [
        ("/write", "Bearer real-value"), ("/unresolved", None)]
    assert [(each.target, "via" in each.headers) for each in plain.requests] == [("/a?b", True), ("/direct", False)]
    assert not any("proxy-authorization" in each.headers for each in origin.requests + plain.requests)
    assert b"w0rd" not in pathlib.Path(f"/proc/{proxy.pid}/cmdline").read_bytes()
    proxy.stop()
    for line in [f"CONNECT rw.test:{origin.port}", "CONNECT only.corp.test", f"CONNECT rw.test:{speaks_first.port}"]:
        squid.saw(line)


def test_its_refusals_are_explained_and_never_give_the_password_away(start_proxy, squid, origin, plain):
    proxy = start_proxy({"allowedHosts": ["rw.test"]}, flags=[*LOOPBACK_IS_PUBLIC, "--upstream-proxy", squid.url])
    blocked = proxy.https("blocked.corp.test", origin.port).get()
    assert blocked.status == 502 and b"the upstream proxy answered 403" in blocked.body
    page = proxy.plain("blocked.corp.test").get("http://blocked.corp.test/")
    trace = proxy.plain(f"rw.test:{plain.port}").request(
        "TRACE", f"http://rw.test:{plain.port}/", [("max-forwards", "0")])
    assert (page.status, trace.body) == (403, b"ok") and squid.token.rstrip("=").encode() not in page.body
    assert origin.connections == 0


def test_a_wrong_password_is_named_as_the_cause(start_proxy, squid, origin, plain):
    proxy = start_proxy({}, flags=[*LOOPBACK_IS_PUBLIC, "--upstream-proxy", squid.url.replace("w0rd", "wrong")])
    for response in [proxy.https("ro.test", origin.port).get(), proxy.plain("ro.test").get("http://ro.test/")]:
        assert response.status == 502 and b"wants a password" in response.body
    assert origin.connections == 0


def test_the_address_guard_holds_for_what_it_can_see(start_proxy, squid, origin):
    proxy = start_proxy({}, flags=["--upstream-proxy", squid.url])
    for host in ["ro.test", "127.0.0.1", "intranet", "a.localhost"]:
        assert proxy.https(host, origin.port).get().verdict == (403, "private_address"), host
    assert origin.connections == 0
    assert proxy.https("only.corp.test", origin.port).get().status == 200


def test_a_server_passes_it_to_its_sandboxes_in_no_argument(tmp_path, pki, squid, origin, cleanup):
    server = Server(tmp_path / "server", pki, "--upstream-proxy", squid.url)
    cleanup.callback(server.close)
    assert server.create({"name": "n"}).exec(f"curl -sS https://only.corp.test:{origin.port}").stdout == "ok"
    arguments = b"".join(path.read_bytes() for path in pathlib.Path("/proc").glob("[0-9]*/cmdline") if path.exists())
    assert b"upstream-proxy" in arguments and b"w0rd" not in arguments and "w0rd" not in server.log.read_text()
