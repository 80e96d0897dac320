"""One caller or one sandbox wants all of something."""
import concurrent.futures
import contextlib
import fcntl
import http.client
import json
import pathlib
import socket
import struct
import urllib.parse

import pytest

from support.basics import memory_kib, wait_for
from support.nimbus import SERVER, Server, processes
from support.replicas import metric
from support.slow_start import PATH, SlowStart


@pytest.fixture
def sockets():
    with contextlib.ExitStack() as stack:
        yield stack


def limited_server(folder, pki, descriptors):
    wrapper = folder / "limited"
    wrapper.write_text(f'#!/bin/sh\nulimit -n {descriptors}\nexec {SERVER} "$@"\n')
    wrapper.chmod(0o755)
    return contextlib.closing(Server(folder, pki, program=wrapper))


def send(sockets, server, head):
    connection = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
    connection.sendall(head.encode() + b"\r\n\r\n")
    return connection


def answer_of(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def claim(sockets, server):
    return send(sockets, server, f"PUT {PATH} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}")


def test_r4_callers_who_wait_take_no_thread_keep_nobody_from_revoking_and_are_forgotten_when_they_go(
        own_server, trusted, sockets):
    server = own_server
    server.apply({"name": "app", "allowedHosts": ["rw.test"], "credentials": {"TOKEN": {"hosts": ["rw.test"]}}})
    server.cli("secret", "set", "app", "TOKEN", input="real-value")
    other, call = server.create("app"), f'curl -s -H "X-Api-Key: $TOKEN" {trusted.url}'
    assert other.exec(call).stdout == "ok"
    start = SlowStart(server)
    start.next()
    callers = [claim(sockets, server) for _ in range(2000)]
    wait_for(lambda: metric(server, "nimbus_callers_waiting") == 2001, 60)
    assert len(list(pathlib.Path(f"/proc/{server.process.pid}/task").iterdir())) < 400

    server.api("DELETE", "/v1/namespaces/app/secrets/TOKEN", expect=204)
    assert "credential_invalid" in other.exec(call).stdout and len(trusted.requests) == 1
    other.delete()

    patient = callers.pop()
    patient.shutdown(socket.SHUT_WR)
    for caller in callers[100:]:
        caller.close()
    wait_for(lambda: metric(server, "nimbus_callers_waiting") == 102)
    made = start.finish()
    assert {json.load(answer_of(caller))["id"] for caller in [patient, *callers[:100]]} == {made.id}


def test_r4_a_sandbox_that_is_starting_is_deleted_without_waiting_for_its_start(own_server):
    start = SlowStart(own_server)
    starting = start.next()
    own_server.api("DELETE", PATH, expect=204)
    assert own_server.leftovers(starting["id"]) == []
    assert start.answer.result().status == 409


def test_r11_nobody_else_gets_a_say_when_a_start_is_lost_however_often_they_ask(own_server):
    start = SlowStart(own_server, envVars={"WHO": "creator"})
    start.next()

    def ask_and_leave():
        while not start.answer.done():
            connection = http.client.HTTPConnection("127.0.0.1", own_server.port)
            connection.request("PUT", PATH, json.dumps({"envVars": {"WHO": "newcomer"}}),
                               {"Authorization": f"Bearer {own_server.key}"})
            own_server.request("GET", "/readyz")
            connection.close()

    with concurrent.futures.ThreadPoolExecutor() as threads:
        for _ in range(2):
            threads.submit(ask_and_leave)
        for _ in range(3):
            start.kill_sandboxd()
            start.next()
        assert start.finish().exec("echo $WHO").stdout == "creator\n"


def test_r11_those_who_wait_make_it_with_the_creators_values_if_the_creators_server_dies(own_server, pki):
    with contextlib.closing(Server(own_server.folder, pki, log="second")) as second:
        start = SlowStart(own_server, envVars={"WHO": "creator"})
        start.next()
        answer = concurrent.futures.ThreadPoolExecutor().submit(second.api, "PUT", PATH, {"envVars": {"WHO": "waiter"}})
        wait_for(lambda: metric(second, "nimbus_callers_waiting") == 1)
        own_server.kill()
        start.server, start.answer = second, answer
        assert start.next()["generation"] == 2
        assert start.finish(status=200).exec("echo $WHO").stdout == "creator\n"


ENDLESS = r"""
use IO::Socket::INET;
my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:80", Listen => 1024);
$SIG{PIPE} = "IGNORE";
while (my $client = $listener->accept) {
    push @held, $client;
    print $client "HTTP/1.1 200 OK\r\n\r\nmore will come";
}
"""


def test_r5_streams_on_one_preview_leave_room_for_probes_the_api_commands_and_other_previews(tmp_path, pki, sockets):
    def watch(sandbox):
        url = urllib.parse.urlsplit(sandbox.created["services"]["web"]["previewUrl"])
        return answer_of(send(sockets, server, f"GET /?{url.query} HTTP/1.1\r\nHost: {url.netloc}"))

    with limited_server(tmp_path, pki, 1024) as server:
        server.apply({"name": "app", "services": {"web": {"command": ["perl", "-e", ENDLESS], "port": 80}},
                      "healthCheck": {"tcp": {"portName": "web"}}})
        popular, other = server.create("app", "popular"), server.create("app", "other")
        streams = [watch(popular) for _ in range(600)]
        statuses = [stream.status for stream in streams]
        assert 100 < statuses.count(200) == statuses.index(503) < 256
        assert server.request("GET", "/healthz").status == 200 and popular.get().json["state"] == "running"
        assert popular.exec("echo still").stdout == "still\n"
        assert {watch(other).status for _ in range(20)} == {200}


@pytest.mark.parametrize("document", [
    b"name: app\nallowedHosts: [" + b"a," * 2_000_000 + b"a]", b"[" * 2_000_000, b"{" * 4_000_000,
    b"name: app\nallowedHosts:\n" + b"- a\n" * 1_000_000, b"[" + b'""' * 2_000_000, b"- " * 2_000_000,
    b"[" + b"{}," * 1_000_000 + b"{}]", b"[" + b"*a " * 1_000_000, b"[" + b"a: b," * 800_000,
], ids=lambda document: document[:28].decode().split("\n")[-1][:16])
def test_r6_a_huge_document_is_refused_in_little_memory(own_server, document):
    before = memory_kib(own_server.process.pid, "VmHWM")
    for syntax in ("yaml", "json"):
        own_server.api("PUT", "/v1/namespaces/app", document, {"Content-Type": f"application/{syntax}"}, expect=400)
    assert memory_kib(own_server.process.pid, "VmHWM") - before < 85_000


@pytest.mark.parametrize("write", [json.dumps, lambda hosts: "".join(f"\n  - {host}" for host in hosts)])
def test_r6_the_longest_lists_of_hosts_are_taken(server, name, write):
    allowed, denied = ([f"{kind}{n}.test" for n in range(100_000)] for kind in "ad")
    document = f"name: {name}\nallowedHosts: {write(allowed)}\negress:\n deniedHosts: {write(denied)}\n"
    applied = server.api("PUT", f"/v1/namespaces/{name}", document.encode(), {"Content-Type": "application/yaml"})
    assert applied.json["allowedHosts"] == allowed


def test_r7_a_server_that_runs_out_of_descriptors_says_503_and_recovers(tmp_path, pki):
    with limited_server(tmp_path, pki, 128) as server, concurrent.futures.ThreadPoolExecutor(32) as threads:
        server.apply({"name": "app"})

        def insist(number):
            def call(method, wanted):
                answer = server.api(method, f"/v1/namespaces/app/sandboxes/k{number}")
                assert answer.status in (*wanted, 503), answer.body
                return answer.status in wanted
            with contextlib.suppress(ConnectionError):  # A connection that it cannot take is closed.
                return call("PUT", (200, 201)) and call("DELETE", (204,))

        assert all(threads.map(lambda number: wait_for(lambda: insist(number), 120), range(32)))
        assert server.process.poll() is None
        assert server.create("app", "after").exec("echo fine").stdout == "fine\n"


NS_GET_OWNER_UID = 0xb704
FILL_SOCKETS = r"""
use IO::Socket::INET;
my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 8);
for (1 .. 100) {
    my $client = IO::Socket::INET->new("127.0.0.1:" . $listener->sockport) or last;
    push @held, $client, scalar $listener->accept;
    $client->blocking(0);
    while (my $sent = syswrite $client, "x" x 65536) { $total += $sent }
}
print $total >> 20;
"""


def test_r12_what_the_kernel_counts_for_each_user_is_counted_for_the_sandboxs_own(server, name):
    """Inotify instances are charged to the owner of a user namespace too. To use them up would prove no more."""
    sandbox = server.create({"name": name})
    [daemon] = processes("sandboxd")
    first_id = int(sandbox.exec("cat /proc/self/uid_map").stdout.split()[1])
    with open(f"/proc/{daemon}/ns/user") as users:
        assert struct.unpack("I", fcntl.ioctl(users, NS_GET_OWNER_UID, bytes(4))) == (first_id,)


def test_r12_unread_sockets_hold_little_more_than_the_memory_limit(server, name):
    sandbox = server.create({"name": name, "resources": {"memory": "64Mi"}})
    result = sandbox.exec(["perl", "-e", FILL_SOCKETS], check=False)
    assert result.returncode == 137 or 8 < int(result.stdout) < 100
