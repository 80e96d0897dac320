"""What a name leads to, what looking it up gives away, and the records that say so."""
import asyncio
import ipaddress
import json
import struct
import subprocess

import pytest

from support.basics import wait_for
from support.clients import Aborted
from support.dns import SRV, TXT, ask, query, records_in, resolve, wire_name
from support.nimbus import egress
from support.proxy import DNS, LOOPBACK_IS_PUBLIC, read_to_end


def test_s5_a_denied_address_is_refused_under_any_name(start_proxy, origin, start_origin, tmp_path):
    policy = {"allowedHosts": ["rw.test"], "egress": {"deniedHosts": ["127.0.0.1"]}}
    proxy, other = start_proxy(policy), start_origin(address="::1")
    for host in ["ro.test", "rw.test"]:
        response = proxy.https(host, origin.port).get()
        assert response.verdict == (403, "denied_host") and b"127.0.0.1" not in response.body
    assert origin.connections == 0
    assert proxy.https("v6.test", other.port).get().status == 200
    assert [record["address"] for record in proxy.decisions(3)] == ["127.0.0.1", "127.0.0.1", "::1"]
    (tmp_path / "open.json").write_text("{}")
    assert egress("replay", proxy.policy_file, proxy.audit_file, "--exit-code").returncode == 0
    assert "denied_host" in egress("replay", tmp_path / "open.json", proxy.audit_file).stdout


def test_s5_denying_an_address_reaches_open_and_pooled_connections(start_proxy, any_origin):
    @any_origin.route("/stream")
    async def stream(request):
        await request.head(200)
        await asyncio.sleep(60)

    proxy = start_proxy({})
    streaming, client = (proxy.https("ro.test", any_origin.port) for _ in range(2))
    streaming.start("GET", "/stream", end=True)
    assert streaming.next_event().status == client.get().status == 200
    proxy.decisions(1)
    proxy.reload({"egress": {"deniedHosts": ["127.0.0.1"]}})
    with pytest.raises(Aborted):
        streaming.next_event()
    assert client.get().verdict == (403, "denied_host")
    assert len(any_origin.requests) == 2


def test_s6_an_address_that_the_machine_gains_later_is_its_own(start_proxy, start_origin, cleanup):
    def ip(*arguments):
        subprocess.run(["ip", *arguments, "dev", "lo"], check=True)

    # In this namespace a local route leads to the origin, without the address being the machine's.
    ip("route", "add", "local", "11.0.0.0/24")
    cleanup.callback(ip, "route", "del", "local", "11.0.0.0/24")
    proxy = start_proxy({}, flags=[])
    ip("address", "add", "11.0.0.2/32")
    cleanup.callback(ip, "address", "del", "11.0.0.2/32")
    foreign, own = (start_origin(None, address=address) for address in ["11.0.0.1", "11.0.0.2"])
    for origin, verdict in [(foreign, (200, None)), (own, (403, "private_address"))]:
        authority = f"{origin.address}:{origin.port}"
        assert proxy.plain(authority).get(f"http://{authority}/").verdict == verdict
    assert own.connections == 0


def test_s6_nothing_opens_a_range_that_is_assumed_private(start_proxy, origin, start_origin):
    flags = [*LOOPBACK_IS_PUBLIC, "--allow-private", "127.0.0.0/8", "--assume-private", "127.0.0.0/24"]
    proxy, other = start_proxy(flags=flags), start_origin(address="::1")
    assert proxy.https("rw.test", origin.port).get().verdict == (403, "private_address")
    assert origin.connections == 0
    assert proxy.https("v6.test", other.port).get().status == 200


def test_s7_a_name_that_reached_a_name_server_is_on_record_as_sent(start_proxy, name_server):
    proxy = start_proxy(wrapper=name_server.wrapper)
    names = [f"data-{number:03}.nx.test" for number in range(152)]
    for name in names:
        assert proxy.plain(name).get(f"http://{name}/").verdict == (502, "origin_unreachable")
    name_server.add_addresses("data.inside.test", "10.0.0.1")
    assert proxy.plain("data.inside.test").get("http://data.inside.test/").reason == "private_address"
    assert proxy.plain("kept.nx.test").post("http://kept.nx.test/").status == 403
    assert set(name_server.asked) == {*names, "data.inside.test"}

    *missing, private, refused = proxy.decisions(154)
    assert {(record["decision"], record["error"], record["bytesOut"]) for record in missing} == {
        ("allow", "origin_unreachable", len(names[0]))}
    assert (private["reason"], private["bytesOut"], refused["bytesOut"]) == ("private_address", 16, 0)
    assert proxy.metric('requests_total{decision="deny",reason="origin_unreachable"}') == 152
    report = egress("report", proxy.audit_file).stdout
    assert "152 different names" in report and "data.inside.test" in report.partition("152 different names")[2]


def test_h9_the_operator_chooses_the_range_of_made_up_addresses(start_proxy):
    start_proxy(flags=["--synthetic-range", "11.7.16.0/20"])
    addresses = [ipaddress.ip_address(resolve(f"name-{number}.test")) for number in range(5000)]
    assert all(address in ipaddress.ip_network("11.7.16.0/20") and address.is_global for address in addresses)
    assert len(set(addresses[-2000:])) == 2000


@pytest.mark.parametrize("text,cause", [("11.0.0.0/24", "/20 or wider"), ("fd00::/8", "not an IPv4 range"),
                                        ("127.1.0.0/16", "overlaps 127.0.0.0/8"), ("eleven", "not a range")])
def test_h9_a_range_that_cannot_work_is_refused(start_proxy, text, cause):
    with pytest.raises(AssertionError, match="--synthetic-range: .*" + cause):
        start_proxy(flags=["--synthetic-range", text])


def test_h10_srv_and_txt_are_answered_for_exact_trusted_names_alone(start_proxy, name_server, tmp_path):
    service = struct.pack(">3H", 0, 5, 27017) + wire_name("shard.db.test")
    text = b"\x0breplicaSet=\x02rs"
    for host in ["db.test", "a.wild.test", "data.db.test", "ro.test", "denied.test"]:
        name_server.records |= {(f"_mongodb._tcp.{host}", SRV): [service], (host, TXT): [text, b"\x01x"]}
    policy = {"allowedHosts": ["db.test:27017", "*.wild.test", "denied.test"],
              "egress": {"deniedHosts": ["denied.test"]}}
    proxy = start_proxy(policy, wrapper=name_server.wrapper)

    for host in ["a.wild.test", "data.db.test", "ro.test", "denied.test", "_data._data.db.test"]:
        assert records_in(ask(query(f"_mongodb._tcp.{host}", SRV))) == records_in(ask(query(host, TXT))) == []
    assert name_server.asked == []
    assert records_in(ask(query("_mongodb._tcp.db.test", SRV))) == [service]
    assert records_in(ask(query("DB.test", TXT))) == [text, b"\x01x"]
    assert ask(query("_ldap._tcp.db.test", SRV))[3] & 15 == 3
    asked = ["_mongodb._tcp.db.test", "db.test", "_ldap._tcp.db.test"]
    assert name_server.asked == asked
    assert [(each["type"], each["decision"], each["method"], each["host"]) for each in proxy.decisions(3)] == [
        ("lookup", "allow", method, host) for method, host in zip(["SRV", "TXT", "SRV"], asked)]

    (tmp_path / "suggested.yaml").write_text(egress("suggest", proxy.audit_file).stdout)
    (tmp_path / "empty.json").write_text(json.dumps({}))
    assert egress("replay", tmp_path / "suggested.yaml", proxy.audit_file, "--exit-code").returncode == 0
    assert "dns:db.test" in egress("replay", tmp_path / "empty.json", proxy.audit_file).stdout


def test_h10_a_long_answer_comes_over_tcp(start_proxy, name_server):
    # The proxy's own resolver reads no longer datagram, so the name server's is shorter than the proxy's.
    targets = [struct.pack(">3H", 0, 0, port) + b"\xc0\x0c" for port in range(20)]
    name_server.records["_mongodb._tcp.db.test", SRV] = targets
    proxy = start_proxy({"allowedHosts": ["db.test"]}, wrapper=name_server.wrapper)
    question = query("_mongodb._tcp.db.test", SRV)
    assert ask(question)[2] & 2 and records_in(ask(question)) == []
    tcp = proxy.dial(port=DNS)
    tcp.sendall(struct.pack(">H", len(question)) + question)
    tcp.shutdown(1)
    assert records_in(read_to_end(tcp)[2:]) == [target[:6] + wire_name("_mongodb._tcp.db.test") for target in targets]
    wait_for(lambda: proxy.metric("requests_in_flight") == 0)
