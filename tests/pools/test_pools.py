"""Warm pools, through two replicas on Postgres and Redis."""
import datetime
import json
import os
import pathlib
import signal
import time

from support.basics import wait_for
from support.nimbus import processes
from support.replicas import metric

NEVER_READY = {
    "services": {"web": {"command": ["sleep", "308"], "port": 80}},
    "healthCheck": {"tcp": {"portName": "web"}, "startPeriod": "100ms", "interval": "100ms", "failureThreshold": 1}}


def pool_of(server, name="app"):
    return server.api("GET", f"/v1/namespaces/{name}", expect=200).json["status"]["warmPool"]


def seconds(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def daemon_of(sandbox_id):
    return next(pid for pid in processes("sandboxd") if sandbox_id in pathlib.Path(f"/proc/{pid}/cgroup").read_text())


def test_c1_a_hundred_concurrent_calls_give_one_sandbox_to_each_key(cluster, threads):
    replicas = [cluster.add(), cluster.add()]
    replicas[0].apply({"name": "app", "warmPool": {"minSize": 10}})
    warm = cluster.await_pool(10)

    def claim_all(keys):
        return list(threads.map(
            lambda n: replicas[n % 2].api("PUT", f"/v1/namespaces/app/sandboxes/{keys[n]}"), range(100)))

    same = claim_all(["same"] * 100)
    assert sorted(answer.status for answer in same) == [200] * 99 + [201]
    assert len({answer.json["id"] for answer in same}) == 1
    distinct = claim_all(range(100))
    assert {answer.status for answer in distinct} == {201}
    ids = {answer.json["id"] for answer in same + distinct}
    assert len(ids) == 101 and warm < ids
    assert {answer.json["fromWarmPool"] for answer in distinct} == {True, False}
    assert sum(metric(replica, f'nimbus_claims_total{{from="{source}"}}')
               for replica in replicas for source in ("pool", "cold")) == 101
    assert not cluster.await_pool(10) & ids
    cluster.settle()


def test_c2_a_claim_never_gets_an_older_revision_and_rolling_back_is_one_apply(cluster, trusted):
    first, second = cluster.add(), cluster.add()
    old = {"name": "app", "warmPool": {"minSize": 3}, "envVars": {"V": "old"}, "allowedHosts": ["rw.test"]}
    new = {**old, "envVars": {"V": "new"}, "allowedHosts": []}
    probe = f"echo $V; curl -s -o /dev/null -w %{{http_code}} -d x {trusted.url}"
    first.apply(old)
    stale = cluster.await_pool(3)
    kept = second.create("app", "kept")
    first.apply(new)
    assert second.create("app", "at-once").exec(probe).stdout == "new\n403"
    assert kept.created["fromWarmPool"] and kept.exec(probe).stdout == "old\n200"
    wait_for(lambda: cluster.on_machine() & stale == {kept.id})

    first.apply({**new, **NEVER_READY, "services": {"web": {"command": ["/no/such/program"], "port": 80}}})
    assert "/no/such/program" in wait_for(lambda: pool_of(second).get("lastError"))
    assert "/no/such/program" in second.cli("status").stdout
    second.api("PUT", "/v1/namespaces/app/sandboxes/broken", expect=422)
    assert metric(second, 'nimbus_provider_breaker_open{provider="local"}') == 0
    assert "lastError" not in first.apply(old)["status"]["warmPool"]
    cluster.await_pool(3)
    again = second.create("app", "again")
    assert again.created["fromWarmPool"] and again.exec(probe).stdout == "old\n200"


def test_c3_a_pool_that_never_gets_ready_stays_within_its_size_and_backs_off(cluster):
    server, _ = cluster.add(), cluster.add()
    server.apply({"name": "app", "warmPool": {"minSize": 10, "maxSize": 10}, **NEVER_READY})

    def has_failed_four_rounds():
        assert len(cluster.on_machine()) <= 10 and len(cluster.ids("state != 'terminated'")) <= 10
        time.sleep(0.1)
        return pool_of(server).get("failures", 0) >= 4

    wait_for(has_failed_four_rounds, 60)
    starts = [int(row[0]) for row in cluster.query("SELECT created_at FROM sandboxes ORDER BY created_at")]
    assert len(starts) <= 14 and starts[-1] - starts[-2] >= 4000 and starts[-2] - starts[-3] >= 2000


def test_c4_an_extension_at_the_deadline_holds_through_a_restart(cluster):
    server = cluster.add()
    sandbox = server.create({"name": "app"}, ttl="3s")
    time.sleep(max(0, seconds(sandbox.created["expiresAt"]) - time.time() - 2))
    server.api("POST", f"/sandboxes/{sandbox.id}/timeout", {"timeout": 4}, expect=204)
    deadline = sandbox.get().json["expiresAt"]
    server.kill()
    server.start()
    ended = wait_for(lambda: (now := sandbox.get().json)["state"] == "terminated" and now)
    assert (ended["termination"]["reason"], ended["expiresAt"]) == ("expired", deadline)
    assert seconds(sandbox.created["expiresAt"]) + 1 < seconds(deadline) <= seconds(ended["endedAt"])


def test_a_claim_brings_its_values_and_the_sandbox_never_goes_back(cluster, trusted):
    server = cluster.add()
    services = {when: {"command": ["sh", "-c", f"echo $WHO >/tmp/{when}; exec sleep 309"], "startOn": when}
                for when in ("warm", "claim")}
    credentials = {name: {"hosts": ["rw.test"]} for name in ("SHARED", "OWN")}
    server.apply({"name": "app", "warmPool": {"minSize": 1}, "services": services, "credentials": credentials})
    without_secret = cluster.await_pool(1)
    server.cli("secret", "set", "app", "SHARED", input="old-value")
    warm = cluster.await_pool(1)
    server.cli("secret", "set", "app", "SHARED", input="new-value")
    sandbox = server.create("app", envVars={"WHO": "alice"}, secrets={"OWN": "own-value"})
    assert {sandbox.id} == warm != without_secret
    wait_for(lambda: sandbox.exec("cat /tmp/warm /tmp/claim", check=False).stdout == "\nalice\n")
    sandbox.exec(f'for seal in $SHARED $OWN; do curl -s -H "X-Api-Key: $seal" {trusted.url}; done')
    assert [request.headers["x-api-key"] for request in trusted.requests] == ["new-value", "own-value"]
    sandbox.delete()
    assert server.leftovers(sandbox.id) == [] and server.create("app").id != sandbox.id


def test_the_size_follows_the_claims_within_its_bounds(cluster):
    server = cluster.add()
    server.apply({"name": "app", "warmPool": {"minSize": 1, "maxSize": 5}})
    cluster.await_pool(1)
    for claims, size in [(3, 3), (6, 5)]:
        for _ in range(claims):
            server.create("app").delete()
        wait_for(lambda: (pool := pool_of(server))["ready"] == pool["target"] == size)
    assert metric(server, 'nimbus_pool_ready{namespace="app"}') == 5
    rows = [line.split() for line in server.cli("status").stdout.splitlines()]
    assert rows[1][:7] == ["app", "1", "5", "0", "5", "1", "5"] and ["local", "1.0", "1.0", "closed", "0"] in rows


def test_warm_sandboxes_that_die_fall_silent_or_age_are_replaced(cluster):
    server = cluster.add()
    server.apply({"name": "app", "warmPool": {"minSize": 4}})
    cluster.await_pool(4)
    oldest, second, silent, dead = (
        row[0] for row in cluster.query("SELECT id FROM sandboxes ORDER BY sequence"))
    cluster.query("UPDATE sandboxes SET created_at = sequence")
    os.kill(daemon_of(silent), signal.SIGSTOP)
    for sandbox_id in (oldest, dead):
        os.kill(processes("nimbus-keeper", sandbox_id)[0], signal.SIGKILL)
    wait_for(lambda: not processes("nimbus-keeper", oldest))
    assert server.create("app").id == second

    server.apply({"name": "aging", "warmPool": {"minSize": 3, "maxAge": "4s"}})
    wait_for(lambda: len(cluster.ids("termination_message = 'it reached maxAge'")) >= 3)
    wait_for(lambda: not cluster.on_machine() & {oldest, silent, dead}, 60)
    wait_for(lambda: pool_of(server)["ready"] == 4)


def test_an_unused_sandbox_ends_and_a_used_one_does_not(cluster):
    first, second = cluster.add(), cluster.add()
    first.apply({"name": "app", "lifetime": {"idleTimeout": "2s"}})
    unused, used = first.create("app", "unused"), first.create("app", "used")
    second.cli("exec", used.name, "--", "sleep", "6")
    assert unused.get().json["termination"]["reason"] == "idle" and used.get().json["state"] == "running"
    wait_for(lambda: used.get().json.get("termination", {}).get("reason") == "idle")


def test_a_config_file_stands_for_the_flags(cluster):
    config = cluster.folder / "serve.yaml"
    config.write_text("provider: ['local,weight=3,maxStarting=2']\nretention: 7d\n")
    [provider] = json.loads(cluster.add("--config", config).cli("status", "--json").stdout)["providers"]
    assert (provider["name"], provider["configuredWeight"]) == ("local", 3)


def test_cover_says_how_many_of_the_recent_claims_a_pool_holds(cluster):
    server = cluster.add()
    for name, cover in {"usual": {}, "short": {"cover": "1m"}}.items():
        applied = server.apply({"name": name, "warmPool": {"maxSize": 20, **cover}})
        assert applied["warmPool"] == {"minSize": 0, "maxSize": 20, **cover}
        for key in range(4):
            server.create(name, key)
    wait_for(lambda: [pool_of(server, name)["ready"] for name in ("usual", "short")] == [4, 1])
    assert pool_of(server, "short")["target"] == 1


def test_r14_a_pass_reads_no_revision_again_however_many_pools_there_are(cluster, threads):
    def scans(table):
        [[count]] = cluster.query(f"SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = '{table}'")
        return int(count)

    def await_passes():
        before = scans("barred_providers")
        wait_for(lambda: scans("barred_providers") > before + 8, 60)

    server = cluster.add()
    list(threads.map(lambda n: server.apply({"name": f"n{n}", "warmPool": {"maxSize": 1}}), range(700)))
    server.stop()
    server.start()
    await_passes()
    before = scans("revisions")
    await_passes()
    assert scans("revisions") - before <= 700
