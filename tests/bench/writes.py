#!/usr/bin/python3
"""Measures what a push, a signed upload and a question cost.

Usage: tests/isolated tests/bench/writes.py
"""
import concurrent.futures
import datetime
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from support.basics import memory_kib  # noqa: E402
from support.git_origin import git, make_repository  # noqa: E402
from support.nimbus import Server  # noqa: E402
from support.origins import Origin  # noqa: E402
from support.peers import Gitea  # noqa: E402
from support.pki import Pki  # noqa: E402
from support.proxy import PROXY, Proxy  # noqa: E402


def cpu_nanoseconds(pid):
    return int(pathlib.Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def push(folder, pki, stack):
    (folder / "gitea").mkdir()
    gitea = Gitea(folder / "gitea", pki, stack)
    grant = {"type": "git-push", "hosts": [gitea.HOST], "repos": ["acme/app"], "refs": ["refs/heads/agent/*"]}
    proxy = Proxy(folder / "proxy", pki, {"egress": {"grants": [grant]}}, more_hosts=f"{gitea.ADDRESS} {gitea.HOST}")
    stack.callback(proxy.stop)
    url = gitea.create("app").replace("//", f"//x:{proxy.seal(gitea.token, host=gitea.HOST)}@")
    options = {"cwd": folder / "app", "check": True, "environment": {
        "https_proxy": f"http://127.0.0.1:{PROXY}", "GIT_SSL_CAINFO": str(proxy.state / "ca.pem")}}
    make_repository(folder / "app", {"small": "1"})
    git("config", "core.compression", "0", **options)
    git("config", "core.bigFileThreshold", "1m", **options)
    git("push", url, "HEAD:refs/heads/agent/small", **options)
    before = memory_kib(proxy.pid)
    (folder / "app/large").write_bytes(os.urandom(500_000_000))
    git("add", ".", **options)
    git("commit", "-m", "large", **options)
    git("push", url, "HEAD:refs/heads/agent/large", **options)
    print(f"a push of 500 MB adds {(memory_kib(proxy.pid, 'VmHWM') - before) / 1000:.1f} MB at its peak")


def upload(folder, pki, stack):
    origin = stack.enter_context(Origin(pki.server_context(["rw.test"])))

    @origin.route("/")
    async def discard(request):
        async for _ in request.chunks():
            pass
        await request.reply()

    proxy = Proxy(folder / "proxy", pki, {"allowedHosts": ["rw.test"]})
    stack.callback(proxy.stop)
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", proxy.seal("id:secret-key", "--type", "aws") + ":x"]
    for size, count in [(8 << 20, 8), (64 << 10, 100)]:
        (folder / "part").write_bytes(os.urandom(size))

        def cpu(*flags):
            before = cpu_nanoseconds(proxy.pid)
            subprocess.run(["curl", "-sSf", "-x", f"127.0.0.1:{PROXY}", "--cacert", proxy.state / "ca.pem", *flags,
                            "-H", "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD", "-H", "Expect:", "-T", folder / "part",
                            f"https://rw.test:{origin.port}/[1-{count}]"], check=True)
            return cpu_nanoseconds(proxy.pid) - before

        low, middle, high = statistics.quantiles([cpu(*signing) / cpu() for _ in range(15)])
        print(f"signed uploads of {size >> 10} KiB take {middle:.2f} ({low:.2f} to {high:.2f}) of the CPU of unsigned")


def question(folder, pki, stack):
    server = Server(folder / "server", pki)
    stack.callback(server.close)
    sandbox = server.create({"name": "app", "egress": {"ask": {}}})
    threads, delays = stack.enter_context(concurrent.futures.ThreadPoolExecutor(1)), []
    for _ in range(30):
        sent = threads.submit(sandbox.exec, "curl -s -d data https://ro.test")
        [asked] = sandbox.get("/approvals?wait=30s").json["approvals"]
        delays.append(1000 * (time.time() - datetime.datetime.fromisoformat(asked["since"]).timestamp()))
        server.api("POST", f"{sandbox.path}/approvals/{asked['id']}", {"decision": "deny"}, expect=204)
        sent.result()
    print(f"a question is seen {statistics.median(delays):.1f} ms after it is held, and at worst {max(delays):.1f}")


for part in [push, upload, question]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as parts:
        part(pathlib.Path(scratch), Pki(f"{scratch}/pki"), parts)
