"""Pushes, LFS calls and MCP calls that no honest client would make, and the twins that one would."""
import gzip
import json
import socket

import pytest
import yaml

from support.basics import wait_for
from support.clients import Aborted
from support.nimbus import egress

OLD, NEW = b"0" * 40, b"a" * 40
PUSH = [("content-type", "application/x-git-receive-pack-request")]
JSON = [("content-type", "application/json")]
LFS = [("content-type", "application/vnd.git-lfs+json; charset=utf-8")]
PUSH_PATH = "/acme/app.git/git-receive-pack"
GRANT = {"type": "git-push", "hosts": ["ro.test"], "repos": ["acme/app"], "refs": ["refs/heads/agent/*"]}
RULE = {"hosts": ["ro.test"], "routes": ["/mcp"], "mcp": {"tools": ["search"]}}


def packets(*lines):
    return b"".join(b"0000" if line is None else b"%04x%s" % (len(line) + 4, line) for line in lines)


def update(ref):
    return b"%s %s refs/heads/%s" % (OLD, NEW, ref)


def certificate(*lines):
    return packets(b"push-cert\0", b"certificate version 0.1\n", b"\n", *lines, b"push-cert-end\n", None)


def call(tool="search", **more):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}, **more}


def test_a_push_that_a_server_could_read_otherwise_sends_nothing(start_proxy, origin, protocol):
    proxy = start_proxy({"egress": {"grants": [GRANT]}})
    good, main, begin = update(b"agent/a"), update(b"main"), b"-----BEGIN PGP SIGNATURE-----\n"
    zipped = PUSH + [("content-encoding", "gzip")]
    for headers, body in [
            (PUSH, packets(good, main, None)), (zipped, gzip.compress(packets(main, None))),
            (zipped, gzip.compress(packets(good)) + gzip.compress(packets(main, None))),
            (PUSH, packets(update(b"agent/../main"), None)), (PUSH, packets(good + b"\n" + main, None)),
            (PUSH, packets(good)), (PUSH, packets(None) + b"stolen data"), (PUSH, b"stolen data"), (PUSH, b""),
            (PUSH, packets(good) + b"0001" + packets(main, None)), (PUSH, certificate(main + b"\n", begin)),
            (PUSH, certificate(good + b"\n", begin, main + b"\n", begin)),
            (PUSH, certificate(good, b"x\n" + main + b"\n", begin)),
            (PUSH, packets(*[update(b"agent/%0200d" % n) for n in range(400)], None)),
            (PUSH + [("content-encoding", "br")], packets(good, None)),
            (PUSH + [("content-encoding", "identity"), ("content-encoding", "gzip")], packets(good, None)),
            ([], packets(good, None))]:
        response = proxy.https("ro.test", origin.port, protocol).post(PUSH_PATH, body, headers)
        assert response.reason in ("ref_not_permitted", "write_to_untrusted_host"), body[:200]
    for path in ["/acme/other.git/git-receive-pack", "/acme/app/x/git-receive-pack", PUSH_PATH + "?a",
                 "/acme/app/../other/git-receive-pack"]:
        assert proxy.https("ro.test", origin.port, protocol).post(path, packets(good, None), PUSH).reason
    assert origin.connections == 0

    permitted = [(zipped, gzip.compress(packets(good, None) + b"PACK" + bytes(1 << 20))), (PUSH, packets(None)),
                 (PUSH, certificate(good + b"\n", begin) + b"PACK")]
    for headers, body in permitted:
        assert proxy.https("ro.test", origin.port, protocol).post(PUSH_PATH, body, headers).verdict == (200, None)
    assert [each.body for each in origin.requests] == [body for _, body in permitted]


def test_a_pack_streams_and_a_narrower_grant_cuts_it(start_proxy, origin, protocol):
    proxy = start_proxy({"egress": {"grants": [GRANT]}})
    client = proxy.https("ro.test", origin.port, protocol)
    client.start("POST", PUSH_PATH, PUSH)
    for byte in packets(update(b"agent/a"), None) + b"PACK":
        client.write(bytes([byte]))
    wait_for(lambda: origin.requests)
    proxy.reload({"egress": {"grants": [GRANT | {"delete": True}]}})
    assert proxy.metric("requests_in_flight") == 1
    proxy.reload({"egress": {"grants": [GRANT | {"refs": ["refs/heads/agent/b"]}]}})
    with pytest.raises((Aborted, OSError)):
        client.end()
        client.response()
    assert proxy.decisions(1)[0]["error"] == "policy_changed"


def test_an_lfs_download_carries_no_free_text_and_an_upload_needs_the_push_grant(start_proxy, origin):
    proxy = start_proxy({"egress": {"grants": [{"type": "git-fetch", "hosts": ["ro.test"]}]}})
    folder, objects = "/acme/app.git/info/lfs/", [{"oid": "a" * 64, "size": 1}]
    download = {"operation": "download", "objects": objects}

    def status(method, path, body):
        return proxy.https("ro.test", origin.port).request(method, folder + path, LFS, json.dumps(body).encode()).status

    uploads = [("POST", "objects/batch", download | {"operation": "upload"}), ("PUT", f"objects/{'a' * 64}/1", 1),
               ("POST", "verify", objects[0])]
    smuggled = [("POST", "objects/batch", download | more) for more in [
        {"Operation": "upload"}, {"note": "stolen"}, {"objects": [{"oid": "stolen"}]}, {"transfers": ["stolen"]}]]
    assert {status(*each) for each in [*uploads, *smuggled, ("POST", "verify", download)]} == {403}
    assert origin.connections == 0 and status("POST", "objects/batch", download) == 200
    proxy.reload({"egress": {"grants": [GRANT]}})
    assert [status(*each) for each in [*uploads, ("POST", "objects/batch", download)]] == [200] * 3 + [403]


def test_mcp_that_a_server_could_read_otherwise_sends_nothing(start_proxy, origin, protocol):
    proxy = start_proxy({"egress": {"rules": [RULE]}})
    good, listing = json.dumps(call()).encode(), {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    bodies = [call("erase"), call("Search"), [call(), call("erase")], call(["search"]), call(method="prompts/get"),
              listing | {"Method": "tools/call"}, call(params={"name": "search", "Name": "erase"}), [[call()]], "x",
              {"jsonrpc": "2.0", "id": 1, "METHOD": "tools/call"}, call(params=["search"]), None]
    for headers, body in [
            *((JSON, json.dumps(each).encode()) for each in bodies),
            (JSON, good.replace(b'"name"', b'"name": "erase", "n\\u0061me"')), (JSON, good + b"\0" + good),
            (JSON, good + good), (JSON, good + b" " * (9 << 20)), (JSON, good.decode().encode("utf-16")),
            ([("content-type", "application/json; charset=utf-7")], good), (JSON * 2, good), ([], good),
            (JSON, b""),
            (JSON + [("content-encoding", "gzip")], good), (JSON + [("mcp-name", "erase")], good),
            ([("content-type", "application/x-www-form-urlencoded")], good)]:
        response = proxy.https("ro.test", origin.port, protocol).post("/mcp", body, headers)
        assert response.verdict == (403, "tool_not_permitted"), (headers, body[:200])
    assert proxy.https("ro.test", origin.port, protocol).request("DELETE", "/mcp", JSON, good).status == 403
    assert origin.connections == 0
    for body in [call(), [listing, call()], {"jsonrpc": "2.0", "id": 1, "result": {}}]:
        assert proxy.https("ro.test", origin.port, protocol).post("/mcp", json.dumps(body).encode(), JSON).status == 200


def test_narrowing_to_an_mcp_rule_cuts_a_body_that_was_never_read(start_proxy, origin):
    proxy = start_proxy({"allowedHosts": ["ro.test"]})
    client = proxy.https("ro.test", origin.port)
    client.start("POST", "/mcp", JSON)
    wait_for(lambda: origin.requests)
    proxy.reload({"egress": {"rules": [RULE]}})
    assert proxy.decisions(1)[0]["error"] == "policy_changed"


def test_a_refused_push_whose_client_leaves_has_one_record(start_proxy, origin):
    proxy = start_proxy({"egress": {"grants": [GRANT]}})
    client = proxy.https("ro.test", origin.port)
    client.start("POST", PUSH_PATH, PUSH)
    client.write(packets(update(b"main"), None) + b"PACK")
    assert proxy.decisions(1)[0]["refs"] == ["refs/heads/main"]
    client.sock.shutdown(socket.SHUT_RDWR)
    wait_for(lambda: proxy.metric("requests_in_flight") == 0)
    assert proxy.decisions(1) and origin.connections == 0


def test_suggest_and_replay_keep_to_the_refs_and_tools_on_record(start_proxy, origin, tmp_path):
    wide = [GRANT | {"repos": ["acme/*"]}, {"type": "git-fetch", "hosts": ["ro.test"], "repos": ["acme/*"]}]
    proxy = start_proxy({"egress": {"grants": wide, "rules": [RULE | {"mcp": {"tools": ["search", "erase"]}}]}})
    client = proxy.https("ro.test", origin.port)
    client.get("/acme/lib.git/info/refs?service=git-upload-pack")
    client.get("/acme/app.git/info/refs?service=git-receive-pack")
    client.post(PUSH_PATH, packets(update(b"agent/a"), None), PUSH)
    client.post("/mcp", json.dumps(call()).encode(), JSON)
    client.get("/mcp")
    proxy.stop()
    hosts = {"hosts": [f"ro.test:{origin.port}"]}
    (tmp_path / "suggested").write_text(egress("suggest", proxy.audit_file).stdout)
    suggested = yaml.safe_load((tmp_path / "suggested").read_text())["egress"]
    assert suggested["grants"] == [{"type": "git-fetch", "repos": ["acme/lib"], **hosts}, GRANT | hosts]
    assert suggested["rules"] == [RULE | hosts | {"methods": ["POST", "GET", "DELETE"]}]
    assert egress("replay", tmp_path / "suggested", proxy.audit_file, "--exit-code").returncode == 0
    (tmp_path / "narrow").write_text(json.dumps({"egress": {
        "grants": [GRANT | {"refs": ["refs/heads/b"]}], "rules": [RULE | {"mcp": {"tools": []}}]}}))
    replayed = egress("replay", tmp_path / "narrow", proxy.audit_file).stdout
    assert "ref_not_permitted" in replayed and "tool_not_permitted" in replayed
    assert "git push" in egress("report", proxy.audit_file).stdout
