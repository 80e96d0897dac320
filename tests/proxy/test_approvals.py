"""egress.ask, in a proxy on its own."""
import hashlib

import pytest

from support.basics import wait_for

ASK = {"egress": {"ask": {}, "deniedHosts": ["denied.test"]}}


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(ASK)


def begin(proxy, origin, body=b"data", target="/write?a=1", protocol="http/1.1", host="ro.test", headers=()):
    client = proxy.https(host, origin.port, protocol)
    client.start("POST", target, headers)
    client.write(body)
    client.end()
    return client


def decide(proxy, question, decision):
    return proxy.approvals(f"/{question['id']}", {"decision": decision, "by": "key-1"})[0]


def test_once_passes_the_request_that_was_shown_and_no_other(proxy, origin, protocol):
    shown = begin(proxy, origin, b"\0\xff" * 5000, protocol=protocol, headers=[("x-try", "first")])
    [question] = proxy.questions("20s")
    repeat = begin(proxy, origin, b"\0\xff" * 5000, headers=[("x-try", "second")])
    other = begin(proxy, origin, b"\0\xff" * 4999 + b"\0x")
    wait_for(lambda: [each["waiting"] for each in proxy.questions()] == [2, 1])
    assert {key: question[key] for key in ["method", "host", "port", "path", "query", "bodyBytes", "bodySha256"]} == {
        "method": "POST", "host": "ro.test", "port": origin.port, "path": "/write", "query": "a=1", "bodyBytes": 10000,
        "bodySha256": hashlib.sha256(b"\0\xff" * 5000).hexdigest()}
    assert proxy.approvals(f"/{question['id']}", {"decision": "once"}, token="a-guess")[0] == 401
    assert origin.connections == 0

    assert [decide(proxy, question, "once"), decide(proxy, question, "once")] == [204, 404]
    assert (shown.response().status, repeat.response().verdict) == (200, (403, "write_to_untrusted_host"))
    assert decide(proxy, proxy.questions()[0], "deny") == 204 and b"denied it" in other.response().body
    assert [(each.headers["x-try"], each.body) for each in origin.requests] == [("first", b"\0\xff" * 5000)]
    assert sorted((each["reason"], each["decidedBy"]) for each in proxy.decisions(3)) == [
        ("approved", "key-1"), *[("write_to_untrusted_host", "key-1")] * 2]


def test_without_an_answer_it_is_refused_and_its_name_is_never_looked_up(start_proxy, name_server, origin):
    proxy = start_proxy({"egress": {"ask": {"hosts": ["*.asked.test"], "wait": "200ms"}}},
                        wrapper=name_server.wrapper)
    assert b"Nobody approved it within 200ms" in begin(proxy, origin, host="data.asked.test").response().body
    assert b"Nobody" not in begin(proxy, origin).response().body
    assert (proxy.questions(), name_server.asked, origin.connections) == ([], [], 0)


def test_what_cannot_be_shown_whole_is_refused_at_once(proxy, origin):
    def client():
        return proxy.https("ro.test", origin.port)

    assert begin(proxy, origin, host="denied.test").response().reason == "denied_host"
    assert b"Nobody was asked" in begin(proxy, origin, bytes((8 << 20) + 1)).response().body
    for headers in [[("x-http-method-override", "DELETE")], [("x-long", "x" * 20000)]]:
        assert client().post(headers=headers).status == 403
    assert client().get(headers=[("connection", "upgrade"), ("upgrade", "websocket")]).status == 403
    trailing = client()
    trailing.start("POST", "/")
    trailing.write(b"data")
    trailing.end([("x-hidden", "data")])
    assert trailing.response().status == 403 and origin.connections == 0
    assert client().get().status == 200


def test_there_are_only_so_many_questions_and_a_client_that_leaves_takes_its_own_along(proxy, origin):
    client = proxy.https("ro.test", origin.port, "h2")
    streams = [client.start("DELETE", f"/{number}", end=True) for number in range(33)]
    assert b"32 questions are open" in client.response().body
    client.state.reset_stream(streams[0])
    client.flush()
    wait_for(lambda: [each["path"] for each in proxy.questions()] == [f"/{number}" for number in range(1, 32)])
    proxy.stop()
    assert {each["decision"] for each in proxy.decisions(33)} == {"deny"}


def test_a_new_policy_decides_what_it_no_longer_asks_about(proxy, origin):
    clients = {host: begin(proxy, origin, host=host) for host in ["ro.test", "rw.test", "other.test"]}
    wait_for(lambda: len(proxy.questions()) == 3)
    always = next(each["always"] for each in proxy.questions() if each["host"] == "rw.test")
    assert always == {"egress": {"rules": [
        {"hosts": [f"rw.test:{origin.port}"], "methods": ["POST"], "routes": ["/write"]}]}}
    proxy.reload({"egress": {"ask": {"hosts": ["ro.test"]}, **always["egress"]}})
    assert [clients[host].response().status for host in ["rw.test", "other.test"]] == [200, 403]
    assert [each["host"] for each in proxy.questions()] == ["ro.test"]


def test_an_approval_lifts_no_other_check(start_proxy, origin):
    proxy = start_proxy({"egress": {"ask": {}, "requireCredential": ["ro.test"]}}, with_seals=True, flags=[])
    for host, reason in [("ro.test", "foreign_credential"), ("rw.test", "private_address")]:
        client = begin(proxy, origin, host=host)
        decide(proxy, proxy.questions("20s")[0], "once")
        assert client.response().verdict == (403, reason)
    assert origin.connections == 0


def test_a_header_that_names_the_operation_is_shown_and_makes_another_question(proxy, origin):
    for operation in ["GetItem", "DeleteItem"]:
        begin(proxy, origin, headers=[("X-Amz-Target", operation), ("x-api-key", "not-shown")])
    wait_for(lambda: sorted(each["headers"] for each in proxy.questions()) == [
        ["x-amz-target: DeleteItem"], ["x-amz-target: GetItem"]])


def test_nobody_is_asked_about_a_push_that_may_move_more_refs_than_were_read(proxy, origin):
    def push(old_id):
        commands = [b"a" * 40 + b" " + b"b" * 40 + b" refs/heads/ok", old_id + b" " + b"b" * 40 + b" refs/heads/main"]
        return begin(proxy, origin, b"".join(b"%04x%s" % (len(each) + 4, each) for each in commands) + b"0000",
                     "/app/git-receive-pack", headers=[("content-type", "application/x-git-receive-pack-request")])

    assert b"The push cannot pass" in push(b"A" * 40).response().body and proxy.questions() == []
    push(b"a" * 40)
    assert proxy.questions("20s")[0]["refs"] == ["refs/heads/ok", "refs/heads/main"] and origin.connections == 0
