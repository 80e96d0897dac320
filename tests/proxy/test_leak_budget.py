"""readHosts, links and leakBudget, on a proxy of its own."""
import asyncio
import gzip
import subprocess

import pytest

from support.basics import SANITIZED, memory_kib, wait_for
from support.clients import Aborted

OVER, HTML = (403, "leak_budget"), [("content-type", "text/html")]


def budget(size="1Ki", **egress):
    return {"allowedHosts": ["rw.test"], "egress": {"leakBudget": size, **egress}}


def charge(proxy, origin, target, headers=(), host="ro.test"):
    """In bits."""
    before = proxy.metric("leak_spent_bytes")
    assert proxy.https(host, origin.port).get(target, headers).reason is None
    return 8 * (proxy.metric("leak_spent_bytes") - before)


def spelled_out(origin, target, host="ro.test"):
    return 8 + 8 * len(f"https://{host}:{origin.port}{target}\0")


def serve(origin, path, body, headers=HTML, status=200):
    @origin.route(path)
    async def page(request):
        await request.read()
        await request.reply(status, body.encode() if isinstance(body, str) else body, headers)


@pytest.mark.parametrize("reads", [True, False])
def test_a_read_host_is_free_and_takes_nothing_but_small_reads(start_proxy, origin, reads):
    proxy = start_proxy(budget(0, readHosts=["ro.test"], reads=reads, readBudgetBytesPerMinute=1))
    for method, target, body, reason in [("POST", "/", b"x", "write_to_untrusted_host"),
                                         ("GET", "/", b"x", "body_on_read"),
                                         ("GET", "/" + "x" * 20000, None, "read_too_large")]:
        assert proxy.https("ro.test", origin.port).request(method, target, body=body).verdict == (403, reason)
    assert proxy.https("other.test", origin.port).get().status in (403, 429) and origin.connections == 0
    assert charge(proxy, origin, "/free", [("X-Own", "kept")]) == 0
    assert origin.requests[0].headers["x-own"] == "kept"
    assert proxy.decisions(5)[4]["reason"] == "read_host" and "leakBits" not in proxy.decisions(5)[4]


def test_the_last_bit_can_be_spent_and_a_refusal_says_what_is_still_possible(start_proxy, origin, protocol):
    link = f"https://RO.test:{origin.port}/a/../start#top"
    proxy = start_proxy(budget(3, links=[link], readHosts=["other.test"]))
    client = proxy.https("ro.test", origin.port, protocol)
    refused = client.get("/start?secret")
    assert refused.verdict == OVER and origin.connections == 0
    assert all(words in refused.body for words in (b"3 are left", b"still follow a link", b"other.test, rw.test"))
    assert [client.get("/start").status for _ in range(4)] == [200, 200, 200, 403]
    assert b"too little for any link" in client.get("/start").body and len(origin.requests) == 3
    records = proxy.decisions(6)
    assert [record.get("leakBits") for record in records] == [None, 8, 8, 8, None, None]
    assert records[0]["refusedBits"] == spelled_out(origin, "/start?secret")
    assert proxy.metric("leak_spent_bytes") == proxy.metric("leak_budget_bytes") == 3


def test_a_name_is_charged_before_it_is_looked_up_and_whether_or_not_it_resolves(start_proxy, name_server):
    proxy = start_proxy(budget(40), wrapper=name_server.wrapper)
    assert proxy.https("first-secret.nx.test", 443).get().status == 502
    assert proxy.https("second-secret.nx.test", 443).get().verdict == OVER
    assert set(name_server.asked) == {"first-secret.nx.test"}
    assert proxy.decisions(2)[0]["leakBits"] == 8 + 8 * len("https://first-secret.nx.test/\0")


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_what_an_origin_sent_is_cheap_to_send_back(start_proxy, origin, coding):
    page = "".join(f'<a href="{number}?a&amp;b">' for number in range(250)).encode()
    serve(origin, "/dir/page", gzip.compress(page) if coding == "gzip" else page,
          [*HTML, ("content-encoding", coding), ("etag", '"a-long-tag"'), ("set-cookie", "id=a-long-id; Path=/")])
    serve(origin, "/dir/1", "", [("location", "/moved"), ("link", "</next>; rel=next")], 302)
    proxy = start_proxy(budget())
    assert charge(proxy, origin, "/dir/page") == spelled_out(origin, "/dir/page")
    assert [charge(proxy, origin, target) for target in ("/dir/1?a&b", "/moved", "/next")] == [16] * 3
    validators = [("If-None-Match", '"a-long-tag"'), ("Cookie", "id=a-long-id")]
    assert charge(proxy, origin, "/dir/2?a&b", validators) == 16 + 2 * 13
    assert origin.requests[-1].headers["cookie"] == "id=a-long-id"
    assert charge(proxy, origin, "/", validators, "other.test") > 8 * 24 + spelled_out(origin, "/", "other.test")


@pytest.mark.parametrize("entry", [
    {"allowedHosts": ["other.test"]}, {"allowedHosts": ["other.test:1"]}, {"egress": {"readHosts": ["*.test"]}},
    {"egress": {"rules": [{"hosts": ["other.test"], "methods": ["POST"]}]}},
    {"egress": {"grants": [{"type": "git-fetch", "hosts": ["other.test"]}]}}])
def test_a_host_that_a_policy_has_ever_named_teaches_nothing(start_proxy, origin, entry):
    serve(origin, "/echo", f"https://ro.test:{origin.port}/?d=DATA ")
    proxy = start_proxy({**entry, "egress": {"leakBudget": "1Ki", **entry.get("egress", {})}})
    charge(proxy, origin, "/echo", host="other.test")
    proxy.reload({"egress": {"leakBudget": "1Ki"}})
    charge(proxy, origin, "/echo", host="other.test")
    assert proxy.metric("known_texts") == 1
    proxy.kill()
    proxy.start()
    charge(proxy, origin, "/echo", host="other.test")
    assert charge(proxy, origin, "/?d=DATA") == spelled_out(origin, "/?d=DATA")


def test_a_read_with_a_credential_pays_for_its_name_and_teaches_nothing(start_proxy, origin):
    serve(origin, "/echo", '<a href="/?d=DATA">')
    proxy = start_proxy(budget(), with_seals=True)
    own = [("Authorization", "Bearer " + proxy.list_seal("TOKEN", "our-secret", host="ro.test"))]
    assert charge(proxy, origin, "/echo", own) == spelled_out(origin, "/echo") + 5 + 8 * 29
    assert origin.requests[-1].headers["authorization"] == "Bearer our-secret"
    assert charge(proxy, origin, "/?d=DATA") == spelled_out(origin, "/?d=DATA")
    homemade = [("Authorization", proxy.seal("D" * 300, "--name", "OTHER", host="ro.test"))]
    assert charge(proxy, origin, "/echo", homemade) > 8 * 300


def test_what_is_spent_outlives_a_kill_and_a_policy_without_a_budget(start_proxy, origin):
    proxy = start_proxy(budget(50))
    spent = charge(proxy, origin, "/first")
    proxy.reload({})
    assert proxy.https("ro.test", origin.port).get("/" + "x" * 100).status == 200
    proxy.kill()
    proxy.start()
    proxy.reload(budget(50))
    assert proxy.metric("leak_spent_bytes") == spent / 8
    assert proxy.https("ro.test", origin.port).get("/second").verdict == OVER
    proxy.reload(budget(100))
    assert proxy.https("ro.test", origin.port).get("/second").status == 200


@pytest.mark.parametrize("damage", [None, b"", bytes(96)])
def test_a_lost_counter_counts_as_spent(start_proxy, origin, damage):
    proxy = start_proxy(budget())
    proxy.stop()
    counter = proxy.state / "leak-counter"
    counter.unlink()
    if damage is not None:
        counter.write_bytes(damage)
    proxy.start()
    assert proxy.https("ro.test", origin.port).get().verdict == OVER and origin.connections == 0
    assert proxy.metric("leak_spent_bytes") == 1024 and charge(proxy, origin, "/", host="rw.test") == 0


def test_after_a_crash_of_the_machine_what_had_reached_the_disk_covers_all_that_was_sent(start_proxy, origin):
    proxy = start_proxy(budget("64Ki"))
    spent = charge(proxy, origin, "/first")
    synced = (proxy.state / "leak-counter").read_bytes()
    spent += charge(proxy, origin, "/second")
    proxy.kill()
    (proxy.state / "leak-counter").write_bytes(synced[:40] + b"another boot".ljust(40) + synced[80:])
    proxy.start()
    assert spent / 8 <= proxy.metric("leak_spent_bytes") <= spent / 8 + 1024


def test_without_a_budget_the_state_folder_and_the_request_are_as_ever(proxy, origin):
    assert charge(proxy, origin, "/", [("X-Own", "kept")]) == 0
    assert origin.requests[0].fields == [("Host", f"ro.test:{origin.port}"), ("X-Own", "kept")]
    assert (proxy.state / "keys").read_text().startswith("nimbus egress-proxy keys 1\n")
    assert not (proxy.state / "leak-counter").exists()


def start_endless_read(proxy, origin, host):
    @origin.route("/endless")
    async def endless(request):
        await request.head(200)
        while True:
            await request.write(b".")
            await asyncio.sleep(0.02)

    client = proxy.https(host, origin.port)
    client.start("GET", "/endless", end=True)
    return client, client.next_event()


def test_a_new_budget_cuts_a_read_that_was_not_charged(proxy, origin):
    client, response = start_endless_read(proxy, origin, "ro.test")
    proxy.reload(budget())
    with pytest.raises(Aborted):
        client.finish(response)
    assert proxy.decisions(1)[0]["error"] == "policy_changed"


def test_a_charged_read_has_a_time_limit_and_a_free_one_has_none(start_proxy, origin):
    # The proxy's clock runs 40 times as fast. The sanitizers' runtime can't share that, so there it is only begun.
    library = subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    proxy = start_proxy(budget(readHosts=["other.test"]),
                        wrapper=[] if SANITIZED else ["env", f"LD_PRELOAD={library}", "FAKETIME=+0 x40"])
    start_endless_read(proxy, origin, "other.test")
    client, response = start_endless_read(proxy, origin, "ro.test")
    assert response.status == 200
    if not SANITIZED:
        with pytest.raises(Aborted):
            client.finish(response)
        [record] = proxy.decisions(1)
        assert (record["host"], record["error"]) == ("ro.test", "time_limit") and record["durationMs"] >= 120_000


def test_a_million_links_fill_the_table_and_loosen_nothing(start_proxy, origin):
    serve(origin, "/page", "".join(f"<a href=/{number}>" for number in range(1_000_000)))
    proxy = start_proxy(budget())
    charge(proxy, origin, "/small")
    before = memory_kib(proxy.pid)
    charge(proxy, origin, "/page")
    assert proxy.metric("known_texts") == 256_000
    assert SANITIZED or memory_kib(proxy.pid, "VmHWM") - before < 10_000
    assert charge(proxy, origin, "/249999") == 8 + 18
    assert [charge(proxy, origin, "/999999") for _ in range(2)] == [spelled_out(origin, "/999999")] * 2
    proxy.reload(budget(links=[f"https://ro.test:{origin.port}/999999"]))
    assert charge(proxy, origin, "/999999") == 8 + 18


def test_a_compression_bomb_passes_whole_and_is_scanned_only_to_the_limit(start_proxy, origin):
    bomb = gzip.compress(b"<a href=/early>") + gzip.compress(b" " * (8 << 20)) * 500 + gzip.compress(b"<a href=/late>")
    serve(origin, "/bomb", bomb, [*HTML, ("content-encoding", "gzip")])
    proxy = start_proxy(budget())
    assert proxy.https("ro.test", origin.port).get("/bomb").body == bomb
    wait_for(lambda: proxy.metric("requests_in_flight") == 0)
    assert charge(proxy, origin, "/early") == 9
    assert charge(proxy, origin, "/late") == spelled_out(origin, "/late")
