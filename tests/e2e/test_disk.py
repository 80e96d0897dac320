"""A data folder on a small disk of the test's own, which sandboxes and others fill."""
import contextlib
import hashlib
import os
import shutil
import signal
import subprocess

import pytest

from support import audit
from support.basics import wait_for
from support.nimbus import Server, processes
from support.replicas import metric

MIB = 1 << 20
FILL = "dd if=/dev/zero of=fill bs=1M conv=fsync"


@pytest.fixture
def serve(tmp_path, pki):
    """Starts a server whose data folder has 256 MiB."""
    image, data = tmp_path / "image", tmp_path / "data"
    data.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", image, "256M"], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop", image, data], check=True)
    image.unlink()
    with contextlib.ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", data])
        yield lambda *flags: stack.enter_context(contextlib.closing(Server(tmp_path, pki, *flags)))


def free(server):
    return shutil.disk_usage(server.data).free


def available_kib(sandbox):
    return int(sandbox.exec("df --output=avail -k . | tail -1").stdout)


def fill_from_outside(server):
    with open(server.data / "filler", "ab", buffering=0) as filler:
        for size in (MIB, 4096):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
    assert free(server) < 65536


def test_r2_a_sandbox_without_a_size_leaves_the_reserve_and_room_for_its_neighbours(serve):
    server = serve("--disk-reserve", "64Mi")
    hog, neighbour = server.create({"name": "app"}, "hog"), server.create("app", "neighbour")
    for command in (FILL, "fallocate -l 200M more"):
        assert "No space left" in hog.exec(command, check=False).stderr
    assert int(hog.exec("stat -c %s fill").stdout) > 64 * MIB
    assert free(server) > 64 * MIB
    neighbour.exec("dd if=/dev/zero of=mine bs=1M count=10 conv=fsync")
    server.create("app", "newcomer").exec("true")

    # The neighbour started beside an empty disk, but gets only what is left now.
    wait_for(lambda: available_kib(neighbour) < 40 << 10)
    assert "No space left" in neighbour.exec(FILL, check=False).stderr
    assert free(server) > 56 * MIB

    before = free(server)
    hog.exec("rm fill more; sync")
    wait_for(lambda: free(server) > before + 48 * MIB)


def test_r1_on_a_full_disk_a_sandbox_keeps_what_it_has_synced_or_is_told(serve):
    server = serve()
    sandbox = server.create({"name": "app", "resources": {"disk": "128Mi"}})
    assert free(server) > 160 * MIB  # Sparse.
    content = os.urandom(8 * MIB)
    sandbox.exec("dd of=early bs=1M conv=fsync", input=content, text=False)
    fill_from_outside(server)
    late = sandbox.exec("dd if=/dev/urandom of=late bs=1M count=32 conv=fsync", check=False)
    assert late.returncode == 1 and ("No space left" in late.stderr or "Input/output error" in late.stderr)
    (server.data / "filler").unlink()
    uncached = sandbox.exec("dd if=early bs=1M iflag=direct status=none | sha256sum").stdout
    assert uncached.split()[0] == hashlib.sha256(content).hexdigest()


def test_r1_on_a_full_disk_a_folder_cannot_grow_and_so_cannot_lose_its_synced_files(serve):
    server = serve()
    sandbox = server.create({"name": "app", "resources": {"disk": "128Mi"}})
    sandbox.exec("mkdir d; for n in $(seq 100); do echo $n >d/synced-$n; done; sync d d/*")
    fill_from_outside(server)
    wait_for(lambda: available_kib(sandbox) == 0)
    assert "No space left" in sandbox.exec("touch $(seq -f d/a-later-file-%g 200)", check=False).stderr
    refused = server.api("PUT", "/v1/namespaces/app/sandboxes/second", expect=503)
    assert "disk of the data folder is full" in refused.json["message"]
    (server.data / "filler").unlink()
    wait_for(lambda: available_kib(sandbox) > 0)
    assert sandbox.exec("cat d/synced-* | wc -l; touch $(seq -f d/a-later-file-%g 200)").stdout == "100\n"


def test_a_sandbox_that_starts_while_the_disk_is_short_gets_more_once_there_is_room(serve):
    server = serve()
    with open(server.data / "filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, free(server) - 20 * MIB)
    sandbox = server.create({"name": "app"})
    assert available_kib(sandbox) < 4 << 10
    (server.data / "filler").unlink()
    wait_for(lambda: available_kib(sandbox) > 100 << 10)
    sandbox.exec("dd if=/dev/zero of=large bs=1M count=80 conv=fsync")


def test_r2_logs_cannot_use_up_the_room_that_the_server_keeps_for_revoking_and_deleting(serve):
    server = serve()
    chatter = "trap 'head -c 1000000 /dev/urandom' USR1; while sleep 0.1; do :; done"
    server.apply({"name": "app", "credentials": {"TOKEN": {"hosts": ["rw.test"]}},
                  "services": {"chat": {"command": ["sh", "-c", chatter]}}})
    server.cli("secret", "set", "app", "TOKEN", input="real-value")
    sandboxes = [server.create("app", key) for key in range(10)]
    fill_from_outside(server)
    for shell in processes("sh", chatter):
        os.kill(shell, signal.SIGUSR1)
    for sandbox in sandboxes * 3:
        sandbox.get("/logs")
    assert (server.data / "nimbus.db-reserve").stat().st_size > 7 * MIB
    server.api("DELETE", "/v1/namespaces/app/secrets/TOKEN", expect=204)
    sandboxes[0].delete()


def test_r1_an_allocated_disk_is_the_sandboxs_whoever_fills_the_rest(serve):
    server = serve("--allocate-disks")
    sandbox = server.create({"name": "app", "resources": {"disk": "128Mi"}})
    refused = server.api("PUT", "/v1/namespaces/app/sandboxes/second", expect=503)
    assert "cannot set aside" in refused.json["message"]
    fill_from_outside(server)
    sandbox.exec("dd if=/dev/zero of=late bs=1M count=100 conv=fsync")


def test_r2_on_a_full_disk_revoking_and_deleting_work_and_the_server_says_that_it_is_short(serve, trusted):
    server = serve()
    server.apply({"name": "app", "allowedHosts": ["rw.test"], "credentials": {"TOKEN": {"hosts": ["rw.test"]}}})
    server.cli("secret", "set", "app", "TOKEN", input="real-value")
    sandbox, send = server.create("app"), f'curl -s -H "X-Api-Key: $TOKEN" {trusted.url}'
    assert sandbox.exec(send).stdout == "ok"
    assert server.request("GET", "/readyz").body == b"ok\n" and metric(server, "nimbus_disk_short") == 0

    fill_from_outside(server)
    server.api("DELETE", "/v1/namespaces/app/secrets/TOKEN", expect=204)
    assert "credential_invalid" in sandbox.exec(send).stdout and len(trusted.requests) == 1
    assert b"short of space" in server.request("GET", "/readyz").body and metric(server, "nimbus_disk_short") == 1
    assert "short of space" in server.cli("status").stdout
    wait_for(lambda: "short of space" in server.log.read_text())

    fill_from_outside(server)
    sandbox.delete()
    log = sandbox.get("/audit")
    assert audit.verify(log.body, log.headers["Nimbus-Audit-Key"])[-1]["type"] == "close"


@pytest.mark.parametrize("flags", [["--audit-total", "1"], ["--disk-reserve", "1Gi"]], ids=["total", "disk"])
def test_r3_without_room_for_records_a_large_log_waits_in_its_proxy_and_a_small_one_does_not(
        serve, untrusted, flags):
    server = serve(*flags)
    loud, quiet = server.create({"name": "app"}, "loud"), server.create("app", "quiet")
    loud.get("/audit")
    server.stop()
    server.start()
    wait_for(lambda: "--audit-total" in server.log.read_text() or "short of space" in server.log.read_text())
    loud.exec(f"curl -s -o /dev/null -d x '{untrusted.url}/{'x' * 2000}[1-1500]' >/dev/null")
    quiet.exec(f"curl -s {untrusted.url}/quiet")
    assert MIB <= len(loud.get("/audit").body) <= 2 * MIB and b"has room for" in loud.get("/events").body
    assert b"/quiet" in quiet.get("/audit").body
    loud.delete()
    assert sum(record.get("decision") == "deny" for record in loud.get("/audit").lines) == 1500
