#!/usr/bin/python3
"""Measures egress-proxy, beside HAProxy, Squid and mitmproxy.

Usage: tests/isolated tests/bench/proxy.py [--rounds N] [--haproxy-only] [cpu|memory|policy|budget]...

The proxies take turns on the second core; h2load and the nginx origin share the first. nftables
redirects the client, so each proxy ends one TLS connection and opens another. Only egress-proxy also judges,
unseals, masks and audits. Needs scripts/build and the packages of the group "bench".
"""
import argparse
import json
import os
import pathlib
import resource
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager

sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from support.basics import binary, memory_kib, wait_for  # noqa: E402
from support.clients import Http1Client, Http2Client  # noqa: E402
from support.pki import Pki  # noqa: E402

PORT, CLIENT_UID, HTTP1_ONLY_PORT = 8443, 65534, 444
MANUAL = pathlib.Path("/usr/share/doc/python3/html")
# Title: requests, h2load's flags, file, whether it carries a credential.
LOADS = {
    "HTTP/1.1 request, us": (5000, "--h1 -c 16", "1K", True),
    "HTTP/2 request, us": (5000, "-c 16 -m 8", "1K", True),
    "new TLS connection, us": (100, "--h1 -c 100 -r 4 --rate-period 10ms", "1K", True),
    "100 MiB download, us": (1, "--h1 -c 1", "100M", False),
    "the same with masking, us": (1, "--h1 -c 1", "100M", True),
}
FILES = {
    "hosts": "127.0.0.1 localhost\n127.0.0.2 origin.test\n",
    "capture.nft": "add table ip bench; add chain ip bench capture { type nat hook output priority -100; }\n" + "".join(
        f"add rule ip bench capture meta skuid {CLIENT_UID - seat} tcp dport 443 redirect to :{PORT + seat}\n"
        for seat in range(4)),
    "nginx.conf": f"""daemon off; pid nginx.pid; error_log stderr; events {{ worker_connections 16384; }}
        http {{ access_log off; keepalive_requests 100000000; root .;
          types {{ text/html html; }} default_type application/octet-stream;
          ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; ssl_certificate origin.pem; ssl_certificate_key origin.pem;
          server {{ listen 127.0.0.2:443 ssl http2; }} server {{ listen 127.0.0.2:{HTTP1_ONLY_PORT} ssl; }} }}\n""",
    "haproxy.cfg": f"""global\n nbthread 1\n maxconn 4000
        listen bench\n mode http\n http-reuse always\n timeout connect 1m\n timeout client 1m\n timeout server 1m
        bind 127.0.0.1:{PORT + 1} ssl crt origin.pem curves X25519 alpn h2,http/1.1
        server origin 127.0.0.2:443 ssl sni str(origin.test) ca-file origin-ca.pem\n""",
    "squid.conf": f"""http_port 127.0.0.1:3129
        https_port 127.0.0.1:{PORT + 2} intercept ssl-bump tls-cert=origin.pem generate-host-certificates=off
        ssl_bump bump all\n tls_outgoing_options cafile=origin-ca.pem\n http_access allow all\n cache deny all
        access_log none\n cache_log /dev/null\n pid_filename none\n pinger_enable off\n dns_nameservers 127.0.0.1
        shutdown_lifetime 0 seconds\n""",
    # Some systems prefer P-384, which makes a handshake several times dearer.
    "openssl.cnf": "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\nGroups = X25519:P-256\n",
}
# Command, and by how much its loads are cut so that they end in reasonable time.
PEERS = {
    "haproxy": ("haproxy -f haproxy.cfg", 1),
    "squid": ("squid -N -f squid.conf", 5),
    "mitmproxy": (f"mitmdump -q --mode transparent --listen-host 127.0.0.1 -p {PORT + 3} --set confdir=mitmproxy "
                  "--set ssl_verify_upstream_trusted_ca=origin-ca.pem --set stream_large_bodies=1m", 20),
}


def shell(command, **options):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def ours(state="state", port=PORT, policy="policy.json"):
    return (f"{binary('egress-proxy')} serve --policy {policy} --state-dir {state} --listen 127.0.0.1:{port + 1000} "
            f"--transparent-listen 127.0.0.1:{port} --hosts-file hosts --origin-ca origin-ca.pem "
            "--assume-public 127.0.0.0/8")


@contextmanager
def running(command, address=("127.0.0.1", PORT), core=1):
    def listens():
        assert process.poll() is None, f"{command} ended"
        return shell(f"ss -Hltn src {address[0]}:{address[1]}")

    process = subprocess.Popen(["taskset", "-c", str(core), *command.split()], stderr=open("log", "a"))
    try:
        wait_for(listens)
        time.sleep(0.1)
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def cpu_microseconds(pid):
    return sum(int(path.read_text().split()[0]) for path in pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e3


def cost(pid, uid, count, flags, file, token):
    """CPU for each request, or nothing if the proxy does not speak that protocol."""
    credential = f"-H 'authorization: Bearer {token}'" if token else ""
    before = cpu_microseconds(pid)
    report = shell(f"taskset -c 0 h2load --groups X25519 {credential} -n {count} {flags} https://origin.test/{file}",
                   user=uid)
    used = cpu_microseconds(pid) - before
    assert f"status codes: {count} 2xx" in report, report
    return used / count if "--h1" in flags or "protocol: h2" in report else None


def seal(state="state"):
    return shell(f"{binary('egress-proxy')} seal --public-key {state}/seal.pub --host origin.test",
                 input="ghp_" + os.urandom(18).hex()).strip()


def compare(contestants, rounds, loads=LOADS):
    """A virtual machine's speed drifts within seconds, so all run at once and take short turns. Prints each one's
    median, and the quartiles of the first one's ratio to the second, turn by turn."""
    def show(title, turns):
        ratios = statistics.quantiles([turn[0] / turn[1] for turn in turns])
        figures = [f"{statistics.median(column):.1f}" if all(column) else "-" for column in zip(*turns)]
        print(f"{title:28}", *(f"{figure:>14}" for figure in figures), *(f"{ratio:5.2f}" for ratio in ratios))

    with ExitStack() as stack:
        players = []
        for seat, (command, cut) in enumerate(contestants.values()):
            pid = stack.enter_context(running(command, ("127.0.0.1", PORT + seat)))
            token = seal("state" + "-1" * seat) if "egress-proxy" in command else "x" * 200
            players.append((pid, CLIENT_UID - seat, cut, token))
        print(f"{'':28}", *(f"{name:>14}" for name in contestants), "  ratio: quartiles")
        show("idle RSS, KiB", [[memory_kib(player[0]) for player in players]] * 2)
        for title, (count, flags, file, sealed) in loads.items():
            show(title, [[cost(pid, uid, count if "rate-period" in flags else max(count // cut, 1), flags, file,
                               sealed and token) for pid, uid, cut, token in players]
                         for _ in range(rounds + 1)][1:])


def cpu(options):
    peers = list(PEERS.items())[:1 if options.haproxy_only else None]
    compare({"egress-proxy": (ours(), 1), **dict(peers)}, options.rounds)


def policy(options):
    contestants = {}
    for seat, size in enumerate((10_000, 10)):
        hosts = [f"{'*.' * (n % 2)}host-{n}.example.test" for n in range(size - 1)]
        denied = ["a" + each.strip("*") for each in hosts]
        pathlib.Path(f"{size}.json").write_text(json.dumps(
            {"allowedHosts": [*hosts, "origin.test"], "egress": {"deniedHosts": denied}}))
        contestants[f"{size} hosts"] = (ours("state" + "-1" * seat, PORT + seat, f"{size}.json"), 1)
    compare(contestants, options.rounds, {title: load for title, load in LOADS.items() if "request" in title})


def budget(options):
    """Charged reads beside HAProxy, and then beside the same reads without a budget."""
    pathlib.Path("budget.json").write_text('{"egress": {"leakBudget": "1Gi"}}')
    pathlib.Path("open.json").write_text("{}")
    pages = b"".join(path.read_bytes() for path in sorted(MANUAL.glob("library/*.html")))
    pathlib.Path("manual.html").write_bytes(pages[:25_000_000])
    pathlib.Path("1K.html").write_bytes(pages[1000:2024])
    pathlib.Path("links.html").write_text("".join(f'<a href="/{number}">' for number in range(250_000)))
    loads = {"HTTP/1.1, 1 KiB, us": (5000, "--h1 -c 16", "1K", False),
             "HTTP/2, 1 KiB, us": (5000, "-c 16 -m 8", "1K", False),
             "HTTP/1.1, 1 KiB of HTML, us": (5000, "--h1 -c 16", "1K.html", False),
             "HTTP/2, 1 KiB of HTML, us": (5000, "-c 16 -m 8", "1K.html", False)}
    downloads = {"100 MiB download, us": LOADS["100 MiB download, us"],
                 "25 MB of HTML, us": (1, "--h1 -c 1", "manual.html", False)}
    charged = {"with a budget": (ours(policy="budget.json"), 1)}
    compare({**charged, "haproxy": PEERS["haproxy"]}, options.rounds, loads)
    compare({**charged, "without": (ours("state-1", PORT + 1, "open.json"), 1)}, options.rounds, downloads)
    with running(ours(policy="budget.json")) as pid:
        client = connect("http/1.1")
        client.get("/100M")
        before = memory_kib(pid)
        client.get("/links.html")
        print(f"250,000 links: RSS +{memory_kib(pid) - before} KiB, at the peak +{memory_kib(pid, 'VmHWM') - before}")


def connect(protocol, origin_port=443, port=PORT):
    sock = socket.create_connection(("127.0.0.1", port + 1000))
    sock.sendall(f"CONNECT origin.test:{origin_port} HTTP/1.1\r\n\r\n".encode())
    assert sock.recv(100).startswith(b"HTTP/1.1 200")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations("state/ca.pem" if port == PORT else f"state-{port}/ca.pem")
    context.set_alpn_protocols([protocol])
    sock = context.wrap_socket(sock, server_hostname="origin.test")
    return (Http2Client if protocol == "h2" else Http1Client)(sock, f"origin.test:{origin_port}")


def memory(_):
    with ExitStack() as stack:
        ports = range(10_000, 10_050)
        pids = [stack.enter_context(running(ours(f"state-{port}", port), ("127.0.0.1", port))) for port in ports]
        for when in ("at start", "after a request"):
            print(f"50 proxies {when}: PSS {statistics.mean(memory_kib(pid, 'Pss') for pid in pids):.0f} KiB each")
            assert all(connect("h2", port=port).get("/1K").status == 200 for port in ports)

    for protocol in ("http/1.1", "h2"):
        with running(ours()) as pid:
            clients = []
            for _ in range(5000):
                clients.append(connect(protocol))
                assert clients[-1].get("/1K").status == 200
            print(f"5,000 idle {protocol} connections: RSS {memory_kib(pid) / 1024:.0f} MiB")
            clients.clear()

        for origin_protocol, origin_port in (("http/1.1", HTTP1_ONLY_PORT), ("h2", 443)):
            with running(ours()) as pid:
                client = connect(protocol, origin_port)
                client.get("/1K")
                before, received, pauses = memory_kib(pid), 0, 0
                client.start("GET", "/1G", [("authorization", f"Bearer {seal()}")], end=True)
                assert client.next_event().status == 200
                while isinstance(piece := client.next_event(), bytes):
                    if (received := received + len(piece)) >> 26 >= pauses:
                        pauses += 1
                        time.sleep(0.1)
                assert received == 1 << 30
                print(f"1 GiB from {origin_protocol} to a slow {protocol} reader: "
                      f"peak RSS +{memory_kib(pid, 'VmHWM') - before} KiB")


def main():
    parts = {"cpu": cpu, "memory": memory, "policy": policy, "budget": budget}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--haproxy-only", action="store_true")
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    options = parser.parse_args()
    if not os.environ.get("NIMBUS_ISOLATED"):
        parser.error("run it through tests/isolated")
    sys.stdout.reconfigure(line_buffering=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    with tempfile.TemporaryDirectory(prefix="nimbus-bench-") as folder:
        os.chdir(folder)
        Pki(folder).issue(["origin.test"]).rename("origin.pem")
        for name, text in (FILES | {"policy.json": '{"allowedHosts": ["origin.test"]}'}).items():
            pathlib.Path(name).write_text(text)
        os.environ["OPENSSL_CONF"] = f"{folder}/openssl.cnf"
        shell("head -c 1K /dev/urandom >1K; head -c 100M /dev/urandom >100M; truncate -s 1G 1G; chmod -R a+rX .")
        shell("mount --bind hosts /etc/hosts && mount -t tmpfs tmpfs /dev/shm && nft -f capture.nft")
        with running(f"nginx -p {folder} -c nginx.conf", ("127.0.0.2", 443), core=0):
            for part in options.parts or parts:
                parts[part](options)


if __name__ == "__main__":
    main()
