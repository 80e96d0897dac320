"""Requests that a rule or a read must match, and those that only look as if it did."""
import subprocess

import pytest

from support.basics import wait_for
from support.clients import Aborted
from support.proxy import PROXY

POSTS = {"allowedHosts": ["rw.test"], "egress": {"rules": [{"hosts": ["ro.test"], "methods": ["POST"]}]}}
FORM = [("content-type", "application/x-www-form-urlencoded; charset=utf-8")]


def test_s13_a_method_override_in_a_form_is_refused_under_a_rule(start_proxy, origin, protocol):
    proxy = start_proxy(POSTS)
    for body in [b"_method=DELETE", b"a=1&%5Fmethod=DELETE", b"a=1&" + b"+" * 5000 + b"_METHOD[]=DELETE",
                 b"[_method]=DELETE", b"a=1;_method]=DELETE"]:
        response = proxy.https("ro.test", origin.port, protocol).post("/", body, FORM)
        assert response.verdict == (403, "write_to_untrusted_host") and b"method override" in response.body
    assert origin.connections == 0
    for host, body in [("ro.test", b"payment_method=card&a=_method%3D"), ("ro.test", b"a=" + b"x" * (9 << 20)),
                       ("rw.test", b"_method=DELETE")]:
        assert proxy.https(host, origin.port, protocol).post("/", body, FORM).status == 200
        assert origin.requests[-1].body == body
    assert [record.get("methodOverride", False) for record in proxy.decisions(8)[:7]] == [True] * 5 + [False] * 2


@pytest.mark.parametrize("headers", [FORM, []])
def test_s13_a_method_override_late_in_a_long_form_never_arrives(start_proxy, origin, protocol, headers):
    proxy = start_proxy(POSTS)
    client = proxy.https("ro.test", origin.port, protocol)
    client.start("POST", "/", headers)
    client.write(b"a=" + b"x" * 100_000 + b"&_met")
    wait_for(lambda: origin.requests)
    client.write(b"hod=DELETE")
    try:
        assert client.response().status == 403
    except Aborted:
        pass
    assert proxy.decisions(1)[0]["error"] == "method_override"
    assert not origin.requests[0].complete


def test_h5_a_rule_without_paths_matches_any_path(start_proxy, origin):
    rules = [{"hosts": ["ro.test"], "methods": ["GET"]},
             {"hosts": ["other.test"], "methods": ["GET"], "paths": ["/@types"]}]
    proxy = start_proxy({"egress": {"reads": False, "rules": rules}})
    assert proxy.https("other.test", origin.port).get("/@types/..%2fsecret").verdict == (403, "reads_disabled")
    assert origin.connections == 0
    assert proxy.https("ro.test", origin.port).get("/@types%2fnode").status == 200
    assert origin.requests[0].target == "/@types%2fnode"


def test_h6_a_get_that_offers_h2c_is_a_read_and_the_offer_is_dropped(proxy, start_origin):
    origin = start_origin(None)
    url = f"http://ro.test:{origin.port}/"
    offer = [("connection", "Upgrade, HTTP2-Settings"), ("http2-settings", "AAMAAABkAAQCAAAAAAIAAAAA")]
    client = proxy.plain(f"ro.test:{origin.port}")
    assert client.get(url, [*offer, ("upgrade", "h2c, websocket")]).status == 403
    assert origin.connections == 0
    for protocol in ["h2c", "TLS/1.2"]:
        assert proxy.plain(f"ro.test:{origin.port}").get(url, [*offer, ("upgrade", protocol)]).status == 200
    command = ["curl", "--silent", "--http2", "--noproxy", "", "--proxytunnel", "--proxy", f"127.0.0.1:{PROXY}", url]
    assert subprocess.check_output(command) == b"ok"
    assert not any({"upgrade", "http2-settings"} & set(request.headers) for request in origin.requests)
    assert [record["reason"] for record in proxy.decisions(4)[1:]] == ["read"] * 3


def test_a_route_matches_whole_paths(start_proxy, origin):
    rule = {"hosts": ["ro.test"], "methods": ["POST"], "routes": ["/pulls", "/issues/*/comments", "/files/**"]}
    client = start_proxy({"egress": {"rules": [rule]}}).https("ro.test", origin.port)
    for path in ["/pulls/", "/pulls/7/merge", "/pullsx", "/issues/comments", "/issues//comments", "/filesx",
                 "/issues/7/8/comments", "/issues/7/comments/9", "/issues/../comments", "/issues/7%2F8/comments",
                 "/issues/7;x/comments", "/files/../pulls/7/merge"]:
        assert client.post(path, b"").verdict == (403, "write_to_untrusted_host"), path
    assert origin.connections == 0
    permitted = ["/pulls", "/pulls?draft=1", "/issues/7/comments", "/files", "/files/", "/files/a/b"]
    assert [client.post(path).status for path in permitted] == [200] * 6
    assert [request.target for request in origin.requests] == permitted
