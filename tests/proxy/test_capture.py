"""Certificates, the transparent listener and DNS."""
import socket
import ssl
import struct
import subprocess

import pytest

from support.clients import Http1Client
from support.dns import ask, query, resolve
from support.proxy import DNS, TRANSPARENT, read_to_end


@pytest.fixture
def redirected():
    """Sends synthetic addresses, and 127.0.0.9, to the transparent listener."""
    subprocess.run(["ip", "route", "add", "198.19.0.0/16", "dev", "lo", "src", "127.0.0.1"], check=True)
    subprocess.run(["nft", "-f", "-"], check=True, text=True, input=f"""table ip proxy_test {{
        chain out {{ type nat hook output priority -100;
            ip daddr {{ 198.19.0.0/16, 127.0.0.9 }} meta l4proto tcp redirect to :{TRANSPARENT}
        }}
    }}""")
    yield
    subprocess.run(["nft", "delete", "table", "ip", "proxy_test"], check=True)
    subprocess.run(["ip", "route", "del", "198.19.0.0/16"], check=True)


@pytest.mark.parametrize("name", ["rw.test", "x" * 60 + ".longer-than-a-common-name.test"])
def test_p1_the_chain_passes_strict_verification(proxy, tmp_path, name):
    assert proxy.contexts[None].verify_flags & ssl.VERIFY_X509_STRICT
    leaf = proxy.secure(proxy.connect(name, 443), name).getpeercert(binary_form=True)
    (tmp_path / "leaf.pem").write_text(ssl.DER_cert_to_PEM_cert(leaf))
    verify = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", proxy.state / "ca.pem"]
    assert subprocess.run([*verify, "-verify_hostname", name, tmp_path / "leaf.pem"]).returncode == 0
    assert subprocess.run([*verify, "-verify_hostname", "ro.test", tmp_path / "leaf.pem"]).returncode != 0


@pytest.mark.parametrize("address,host", [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]"), ("::1", "v6.test")])
def test_p4_origins_by_address_and_on_ipv6(proxy, start_origin, protocol, address, host):
    origin = start_origin(address=address)
    client = proxy.https(host, origin.port, protocol)
    [(kind, _)] = client.sock.getpeercert()["subjectAltName"]
    assert kind == ("DNS" if host == "v6.test" else "IP Address")
    assert client.get().status == 200
    assert proxy.decisions(1)[0]["address"] == address


def test_the_keys_survive_a_restart_and_only_the_owner_reads_them(proxy, origin):
    public = {name: (proxy.state / name).read_text() for name in ["ca.pem", "seal.pub", "audit.pub"]}
    headers = [("authorization", proxy.seal("the-secret"))]
    second = subprocess.run(proxy.command, capture_output=True, text=True)
    assert second.returncode == 1 and "another egress-proxy is running" in second.stderr
    proxy.kill()
    proxy.start()
    assert {name: (proxy.state / name).read_text() for name in public} == public
    assert proxy.https("rw.test", origin.port).get(headers=headers).status == 200
    assert (proxy.state.stat().st_mode & 0o77, (proxy.state / "keys").stat().st_mode & 0o77) == (0, 0)

    proxy.stop()
    (proxy.state / "keys").write_text("damaged")
    assert "it is damaged" in subprocess.run(proxy.command, capture_output=True, text=True).stderr
    assert (proxy.state / "keys").read_text() == "damaged"


def test_p6_a_client_that_knows_no_proxy_gets_the_same_decisions(
        proxy, origin, start_origin, redirected, protocol):
    def client(name, address=None):
        return proxy.https(name, origin.port, protocol, sock=proxy.dial(address or resolve(name), origin.port))

    assert client("ro.test").post().verdict == (403, "write_to_untrusted_host")
    assert client("ro.test", "127.0.0.9").post().verdict == (403, "write_to_untrusted_host")
    assert client("rw.test", resolve("ro.test")).post().verdict == (421, "host_mismatch")
    assert origin.connections == 0
    assert client("ro.test").get().status == client("rw.test").post().status == 200
    assert client("rw.test", "127.0.0.9").post().status == 200
    plain = start_origin(None)
    assert Http1Client(proxy.dial(resolve("rw.test"), plain.port), "rw.test").post().status == 200

    kept = resolve("rw.test")
    proxy.kill()
    proxy.start()
    assert client("rw.test", kept).post().status == 200


def test_a_connection_that_was_not_redirected_is_closed(proxy, redirected):
    sock = proxy.dial(port=TRANSPARENT)
    assert read_to_end(sock) == b""


def test_dns_answers_over_udp_and_tcp(proxy):
    assert resolve("Example.TEST") == resolve("example.test") != resolve("other.test")
    assert resolve("example.test").startswith("198.19.")
    for kind in [28, 16, 65]:
        assert struct.unpack(">2xHHH", ask(query("example.test", kind))[:8]) == (0x8180, 1, 0)
    tcp = proxy.dial(port=DNS)
    framed = struct.pack(">H", len(query("example.test"))) + query("example.test")
    tcp.sendall(framed * 2)
    tcp.shutdown(socket.SHUT_WR)
    answer = ask(query("example.test"))
    assert read_to_end(tcp) == (struct.pack(">H", len(answer)) + answer) * 2


def test_a_name_is_looked_up_only_once_a_request_to_it_is_permitted(start_proxy, name_server, start_origin):
    name_server.add_addresses("real.test", "10.0.0.1", "127.0.0.2", "127.0.0.1")
    proxy, origin = start_proxy(wrapper=name_server.wrapper), start_origin(None)
    resolve("stolen-data.real.test")
    client = proxy.plain("real.test")
    assert client.post(f"http://real.test:{origin.port}/").status == 403
    assert name_server.asked == []
    # Of its three addresses the first is private, and the second refuses.
    assert client.get(f"http://real.test:{origin.port}/").status == 200
    missing = client.get("http://missing/", host="missing")
    assert missing.verdict == (502, "origin_unreachable") and b"cannot look up" in missing.body
    assert set(name_server.asked) == {"real.test", "missing"}
