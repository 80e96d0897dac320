"""Resource figures, and what happens at each limit."""
import pytest

from support.basics import wait_for
from support.sandboxd import MIB, Refusal

LIMIT = 64 * MIB
# Takes 256 MiB, in one go or slowly enough for a sample to catch it.
HOG = "python3 -S -c 'b\"x\" * (256 << 20)'"
SLOW_HOG = "python3 -S -c 'import time; [(time.sleep(0.03), b\"x\" * (2 << 20)) for _ in range(128)]'"
# Each new process leaves its session, so no signal to a group reaches two of them.
STORM = """
import os, time
for _ in range(3000):
    try: os.fork() or os.setsid()
    except OSError: time.sleep(0.01)
"""


@pytest.fixture
def small(boot):
    daemon = boot(memory=LIMIT, pids=64)
    daemon.init()
    return daemon


def test_d1_an_oom_kill_names_victim_limit_and_peak(small):
    bystander = small.start(["sleep", "300"])
    stream = small.start(HOG)
    outcome = stream.wait()
    report = outcome.exit["oom"]
    assert (outcome.code, outcome.exit["reason"], report["inferred"]) == (137, "oom", False)
    assert (report["victim"]["name"], report["victim"]["pid"]) == ("python3", stream.pid)
    assert report["owner"] == f"command {stream.pid} (python3)"
    assert report["limitBytes"] == LIMIT and report["peakBytes"] > LIMIT * 0.9
    assert "out of memory" in outcome.end["error"] and "64" in outcome.end["error"]
    assert [event["oom"] for event in small.events("oom")] == [report] and small.stats()["oomKills"] == 1

    assert small.output("python3 -S -c 'print(len(b\"x\" * (16 << 20)))'") == f"{16 * MIB}\n"
    small.process_call("SendSignal", bystander.pid, signal="SIGNAL_SIGKILL")
    assert bystander.wait().exit["reason"] == "killed" and "oom" not in bystander.outcome.exit


@pytest.mark.parametrize("ending, reason", [("exit 1", "oom"), ("true", "exit")])
def test_a_descendants_oom_kill_is_reported_whatever_the_code(small, ending, reason):
    small.start(["sleep", "300"])
    outcome = small.run(f"{SLOW_HOG}; {ending}")
    report = outcome.exit["oom"]
    assert (outcome.exit["reason"], report["inferred"], report["victim"]["name"]) == (reason, True, "python3")
    assert report["largest"][0]["memoryBytes"] > LIMIT / 4 and "inferred" in outcome.end["error"]


def test_a_descendant_too_quick_for_any_sample_is_still_put_down_to_its_command(small):
    small.start(["sleep", "300"])
    for _ in range(3):
        stream = small.start(f"{HOG}; true")
        assert stream.wait().exit["oom"]["owner"].startswith(f"command {stream.pid} ")


@pytest.mark.parametrize("alone", [True, False])
def test_a_burst_of_kills_is_not_put_down_to_the_next_command(small, alone):
    if not alone:
        small.start(["sleep", "300"])
    burst = small.start("for i in {1..8}; do dd if=/dev/zero of=/dev/null bs=100M count=1 & done; wait")
    assert "oom" in burst.wait().exit
    assert "oom" not in small.run("sleep 0.5; kill -9 $$").exit
    assert {event["oom"]["owner"] for event in small.events("oom")} <= {f"command {burst.pid} (bash)", ""}


def test_a_sigkill_is_not_taken_for_an_oom_kill(small):
    small.run(HOG)
    outcome = small.run("kill -9 $$")
    assert outcome.exit["reason"] == "signal" and "oom" not in outcome.exit


def test_a_kill_inside_a_service_that_lives_on_is_an_event(boot):
    box = boot(memory=LIMIT)
    box.init(services={"worker": {"command": ["bash", "-c", f"{SLOW_HOG}; sleep 300"]},
                       "other": {"command": ["sleep", "300"]}})
    event = wait_for(lambda: box.events("oom"))[0]
    assert (event["service"], event["oom"]["victim"]["name"]) == ("worker", "python3")
    assert box.service("worker")["restarts"] == 0


def test_a_service_killed_for_memory_says_so(boot):
    box = boot(memory=LIMIT)
    box.init(services={"a": {"command": ["bash", "-c", HOG], "restart": "never", "port": 1}})
    status = box.status(wait="20s")
    assert "out of memory" in status["message"] and status["services"][0]["lastExit"]["reason"] == "oom"


def test_r13_sandboxd_is_the_kernels_last_choice_and_outlives_kill_after_kill_of_its_only_service(boot):
    box = boot(memory=LIMIT)
    box.init()
    scores = box.output("cat /proc/{self,$PPID,1}/oom_score_adj").split()
    assert int(scores[0]) > int(scores[1]) > int(scores[2])

    box = boot(memory=32 * MIB)
    hog = "dd if=/dev/zero of=/dev/null bs=256M count=1"
    box.init(services={"a": {"command": ["sh", "-c", f"for i in $(seq 20); do {hog}; done; exec {hog}"],
                             "restart": "never"}})
    wait_for(lambda: box.service("a").get("lastExit"), 120)
    assert box.service("a")["lastExit"]["reason"] == "oom" and box.output("echo alive") == "alive\n"


def test_a_full_tmpfs_is_an_ordinary_error(small):
    outcome = small.run("cat /dev/zero > /dev/shm/fill")
    assert outcome.exit["reason"] == "exit" and b"No space left" in outcome.stderr
    assert small.output("echo alive") == "alive\n"


def test_d1_a_fork_storm_that_nobody_waits_for_is_cleared(small):
    small.run(f"python3 -S -c '{STORM}' 2> /dev/null &")
    wait_for(lambda: any("left behind" in event["message"] for event in small.events("pids_limit")))
    wait_for(lambda: not small.processes())
    assert small.output("echo next | cat") == "next\n"


def test_d1_a_running_fork_storm_can_be_killed_at_the_limit(small):
    storm = small.start(["python3", "-S", "-c", STORM])
    wait_for(lambda: small.stats()["pids"] == 64)
    with pytest.raises(Refusal, match="resource_exhausted.*pids limit"):
        small.start(["true"])
    small.process_call("SendSignal", storm.pid, signal="SIGNAL_SIGKILL")
    assert storm.wait().exit["reason"] == "killed" and small.output("echo next | cat") == "next\n"


def test_a_failure_at_the_pids_limit_is_typed(small):
    script = "i=0; while [ $i -lt {} ]; do sleep 1 & i=$((i + 1)); done; exit 2"
    assert small.run(["sh", "-c", script.format(5)]).exit["reason"] == "exit"
    outcome = small.run(["sh", "-c", script.format(100)])
    assert outcome.exit["reason"] == "pids_limit" and "pids limit of 64" in outcome.end["error"]


def test_figures_for_the_sandbox_and_each_tree(boot):
    box = boot(memory=256 * MIB, pids=100, cpu=0.1)
    box.init(services={"busy": {"command": ["sh", "-c", "while :; do :; done"]}})
    holder = box.start("head -c 5000000 /dev/zero | { x=$(tr '\\0' x); echo full; sleep 300; }; true")
    holder.read_until(lambda seen: seen.stdout)
    wait_for(lambda: box.stats()["cpuThrottledPeriods"] and box.stats()["trees"][0]["cpuMicros"])
    stats = box.stats()
    busy, command = stats["trees"]
    assert (busy["service"], busy["processes"]) == ("busy", 1) and busy["cpuMicros"] <= stats["cpuMicros"]
    assert command["pid"] == holder.pid and command["memoryBytes"] > 5000000 > busy["memoryBytes"]
    assert stats["cpuLimitMillicores"] == stats["pidsLimit"] == 100 and stats["memoryLimitBytes"] == 256 * MIB
    assert 5000000 < stats["memoryBytes"] <= stats["memoryPeakBytes"] and stats["cpuThrottledMicros"] > 0
    assert 0 < stats["diskUsedBytes"] < stats["diskTotalBytes"]

    box.run("echo > /dev/tcp/127.0.0.1/9")
    assert box.stats()["networkSentBytes"] > stats["networkSentBytes"]
    metrics = box.http("GET", "/metrics").decode().splitlines()
    assert f"sandboxd_memory_limit_bytes {256 * MIB}" in metrics
    assert 'sandboxd_service_up{service="busy"} 1' in metrics


def test_figures_from_a_cgroup_v2_tree(boot, tmp_path):
    files = {
        "cgroup.controllers": "cpu memory pids",
        "cpu.max": "150000 100000",
        "cpu.stat": "usage_usec 900\nuser_usec 600\nnr_periods 9\nnr_throttled 4\nthrottled_usec 77",
        "memory.current": "5000",
        "memory.events": "low 0\nhigh 0\nmax 8\noom 3\noom_kill 2\noom_group_kill 0",
        "memory.max": "8192",
        "memory.peak": "7000",
        "memory.stat": "anon 3000\nfile 2000\nshmem 0\ninactive_file 1500",
        "pids.current": "3",
        "pids.events": "max 6",
        "pids.max": "max",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    stats = boot(environment={"CGROUPS": "", "RECORDED_CGROUP2": str(tmp_path)}).stats()
    expected = {"cpuMicros": 900, "cpuLimitMillicores": 1500, "cpuThrottledPeriods": 4,
                "cpuThrottledMicros": 77, "memoryBytes": 3500, "memoryPeakBytes": 7000,
                "memoryLimitBytes": 8192, "oomKills": 2, "pids": 3, "pidsLimit": 0, "pidsRefused": 6}
    assert {name: stats[name] for name in expected} == expected
