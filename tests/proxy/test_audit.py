"""The audit log holds everything, shows tampering, and stops traffic when it can't be kept."""
import asyncio
import json
import os
import ssl
import subprocess

import jsonschema
import pytest
from cryptography.exceptions import InvalidSignature

from support.audit import verify
from support.basics import ROOT, wait_for
from support.proxy import LOOPBACK_IS_PUBLIC, read_to_end

SCHEMA = json.loads((ROOT / "proto" / "audit.schema.json").read_text())


def closed_log(proxy, text=None):
    proxy.stop()
    records = verify(text or proxy.audit_file.read_bytes(), (proxy.state / "audit.pub").read_text())
    for record in records:
        jsonschema.validate(record, SCHEMA)
    return records


def test_every_event_has_a_record_in_a_signed_chain(proxy, origin):
    client = proxy.https("rw.test", origin.port)
    client.post('/a"\\?token=private', b"12345", [("authorization", proxy.seal("the-secret", "--name", "TOKEN"))])
    wait_for(lambda: proxy.records()[-1]["type"] == "checkpoint")
    proxy.reload({"egress": {"deniedHosts": ["rw.test"]}})
    client.get()
    sock = proxy.connect("ro.test", 22)
    sock.sendall(b"SSH-2.0-x\r\n")
    read_to_end(sock)

    records = [record for record in closed_log(proxy) if record["type"] != "checkpoint"]
    assert [record["type"] for record in records] == "start policy request policy request tunnel close".split()
    assert records[2] == records[2] | {
        "sandbox": "standalone", "policyVersion": 1, "method": "POST", "host": "rw.test", "port": origin.port,
        "path": '/a"\\', "decision": "allow", "reason": "allowed_host", "credentials": ["TOKEN"], "status": 200,
        "bytesOut": records[2]["headBytes"] + 5, "bytesIn": 2, "address": "127.0.0.1"}
    assert records[3]["policy"]["egress"]["deniedHosts"] == ["rw.test"]
    assert (records[4]["policyVersion"], records[4]["reason"], records[4]["bytesOut"]) == (2, "denied_host", 0)
    assert "private" not in proxy.audit_file.read_text()


def test_an_edit_a_removal_a_swap_and_a_cut_all_show(proxy, origin):
    for path in ["/a", "/b"]:
        proxy.https("ro.test", origin.port).post(path)
    closed_log(proxy)
    lines = proxy.audit_file.read_bytes().splitlines()
    for altered in [[line.replace(b'"deny"', b'"allow"') for line in lines], lines[:2] + lines[3:],
                    [*lines[:2], lines[3], lines[2], *lines[4:]], lines[:-1],
                    [*lines[:-1], lines[-1].replace(b"standalone", b"another")]]:
        with pytest.raises((AssertionError, InvalidSignature)):
            closed_log(proxy, b"\n".join(altered))


def test_a_request_under_way_when_the_proxy_is_killed_is_still_recorded(proxy, origin):
    @origin.route("/")
    async def never(_):
        await asyncio.sleep(30)

    for path in ["/short", "/" + "x" * 5000]:
        proxy.https("rw.test", origin.port).start("DELETE", path, end=True)
    wait_for(lambda: len(origin.requests) == 2)
    proxy.kill()
    with proxy.audit_file.open("a") as log:
        log.write('{"time":"torn by the cra')
    for _ in range(2):
        proxy.start()
        records = closed_log(proxy)
    assert [record.get("afterCrash") for record in records if record["type"] == "start"] == [None, True, None]
    assert [record["policyVersion"] for record in records if record["type"] == "policy"] == [1, 2, 3]
    assert sorted((r["path"], r["decision"], r["error"]) for r in records if "decision" in r) == [
        ("/short", "allow", "proxy_killed"), ("/" + "x" * 255, "allow", "proxy_killed")]


def test_sigterm_records_what_it_cuts_off(proxy, origin):
    @origin.route("/")
    async def never(_):
        await asyncio.sleep(30)

    proxy.https("rw.test", origin.port).start("GET", "/", end=True)
    wait_for(lambda: origin.requests)
    assert closed_log(proxy)[-2]["error"] == "proxy_stopped"


def test_a_full_disk_stops_traffic_until_there_is_room(start_proxy, origin, tmp_path, cleanup):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k", "tmpfs", disk], check=True)
    cleanup.callback(subprocess.run, ["umount", "--lazy", disk])
    (disk / "ballast").write_bytes(bytes(64 << 10))
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--audit-log", disk / "audit.jsonl"])
    proxy.audit_file = disk / "audit.jsonl"
    client = proxy.https("rw.test", origin.port)
    verdicts = [client.post().verdict for _ in range(300)]
    passed = verdicts.count((200, None))
    assert 50 < passed == len(origin.requests) == 300 - verdicts.count((503, "audit_unavailable")) < 300
    assert proxy.metric("audit_available") == 0

    (disk / "ballast").unlink()
    assert client.post().status == 200
    records = closed_log(proxy)
    assert sum(record.get("decision") == "allow" for record in records) == passed + 1
    assert sum(record.get("unrecordedRefusals", 0) for record in records) == 300 - passed


def test_a_log_that_cannot_be_written_at_all_lets_nothing_through(start_proxy, origin):
    proxy = start_proxy(flags=[*LOOPBACK_IS_PUBLIC, "--audit-log", "/dev/full"])
    assert proxy.https("rw.test", origin.port).get().verdict == (503, "audit_unavailable")
    assert origin.connections == 0 and "No space left" in proxy.log.read_text()


def test_the_chain_goes_on_across_rotation(proxy, origin):
    proxy.https("rw.test", origin.port).get("/before")
    rotated = proxy.audit_file.with_suffix(".1")
    os.rename(proxy.audit_file, rotated)
    proxy.reload()
    proxy.https("rw.test", origin.port).get("/after")
    proxy.stop()
    assert b"/after" not in rotated.read_bytes()
    records = closed_log(proxy, rotated.read_bytes() + proxy.audit_file.read_bytes())
    assert [record["path"] for record in records if "path" in record] == ["/before", "/after"]


def test_another_kind_of_file_is_left_alone(proxy):
    proxy.stop()
    for text in ["my notes\nno line end", '{"my": "data"}\n', '{"my": "data"}']:
        proxy.audit_file.write_text(text)
        result = subprocess.run(proxy.command, capture_output=True, text=True, timeout=20)
        assert "its last line is not an audit record" in result.stderr
        assert proxy.audit_file.read_text() == text


def test_a_client_that_rejects_the_ca_leaves_a_trace(proxy):
    with pytest.raises(ssl.SSLCertVerificationError):
        ssl.create_default_context().wrap_socket(proxy.connect("ro.test", 443), server_hostname="ro.test")
    [record] = wait_for(lambda: [each for each in proxy.records() if each["type"] == "handshake_failed"])
    assert (record["host"], record["port"]) == ("ro.test", 443)


def test_bytes_out_counts_trailers_and_every_attempt(proxy, start_origin):
    origin = start_origin("h2")

    @origin.route("/twice")
    async def refuse_once(request):
        await request.read()
        if len(origin.requests) == 3:
            return request.abort(7)  # REFUSED_STREAM
        await request.reply()

    client = proxy.https("rw.test", origin.port)
    for path, trailers in [("/plain", []), ("/extra", [("x-more", "x" * 990)]), ("/twice", [])]:
        client.start("POST", path)
        client.write(b"body")
        client.end(trailers)
        assert client.response().status == 200
    plain, extra, twice = (record["bytesOut"] for record in proxy.decisions(3))
    assert (extra, twice) == (plain + 1000, 2 * plain)
