"""A workload that floods its proxy, and a reader of the log that stalls."""
import contextlib
import os
import socket
import subprocess
import threading
import time

import pytest

from support.audit import verify
from support.basics import cpu_seconds, wait_for
from support.proxy import LOOPBACK_IS_PUBLIC

REFUSED = b"DELETE http://ro.test/ HTTP/1.1\r\nHost: ro.test\r\n\r\n"


@contextlib.contextmanager
def flooding(proxy, request, answer):
    """Gives a list that gets the time of each hundredth answer."""
    connection, times = proxy.dial(), []

    def flood():
        with contextlib.suppress(OSError):
            while True:
                connection.sendall(request * 100)
                answers = b""
                while answers.count(answer) < 100:
                    if not (piece := connection.recv(1 << 20)):
                        return
                    answers += piece
                times.append(time.monotonic())

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        yield times
    finally:
        connection.shutdown(socket.SHUT_RDWR)
        thread.join()


def test_r3_a_flood_of_refusals_is_slowed_and_the_admin_listener_and_other_requests_go_on(start_proxy, origin):
    began = time.monotonic()
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--cpu-limit", "1000"])
    with flooding(proxy, REFUSED, b" 403 ") as times:
        wait_for(lambda: len(times) >= 56, 120)
        # A burst of 5,000, and then 200 a second. A slow machine only makes this more true.
        assert times[52] - began > 0.9 and times[55] - began > 2.4
        assert proxy.metric("audit_available") == 1
    assert proxy.https("rw.test", origin.port).post().status == 200
    assert [request.method for request in origin.requests] == ["POST"]


def test_r3_the_proxy_uses_no_more_cpu_than_it_is_given(start_proxy, origin):
    began = time.monotonic()
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--cpu-limit", "100"])
    while cpu_seconds(proxy.pid) < 1.5:
        proxy.secure(proxy.connect("ro.test", origin.port), "ro.test").close()
    assert cpu_seconds(proxy.pid) < 1.1 + 0.1 * (time.monotonic() - began)


@pytest.mark.parametrize("reader", ["stalls", "comes late"])
def test_r15_a_pipe_as_the_log_stops_traffic_while_it_is_not_read_but_never_the_proxy(
        start_proxy, origin, tmp_path, reader):
    def open_pipe():
        return open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)

    os.mkfifo(pipe := tmp_path / "pipe")
    stream = open_pipe() if reader == "stalls" else None
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--audit-log", pipe])
    client, passed = proxy.https("rw.test", origin.port), 0
    while (verdict := client.get("/" + "x" * 8000).verdict) == (200, None):
        passed += 1
    assert verdict == (503, "audit_unavailable") and len(origin.requests) == passed
    assert (passed > 100) == (reader == "stalls") and proxy.metric("audit_available") == 0

    with stream or open_pipe() as stream:
        os.set_blocking(stream.fileno(), True)
        wait_for(lambda: stream.read(1) == b"{")
        with subprocess.Popen(["cat"], stdin=stream, stdout=open(tmp_path / "copy", "wb")):
            wait_for(lambda: client.get().status == 200)
            proxy.stop()
    records = verify(b"{" + (tmp_path / "copy").read_bytes(), (proxy.state / "audit.pub").read_text().strip())
    assert sum(record.get("decision") == "allow" for record in records) == passed + 1


def test_r15_sigterm_ends_a_proxy_whose_logs_reader_has_stalled(start_proxy, origin, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb"):
        proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--audit-log", pipe])
        client = proxy.https("rw.test", origin.port)
        assert {client.get("/" + "x" * 8000).status for _ in range(20)} == {200}
        proxy.stop()
