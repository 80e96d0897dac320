"""A GetOrCreate that stays in the middle of its start until the test lets it go on."""
import concurrent.futures
import os
import pathlib
import re
import signal

from support.basics import wait_for
from support.nimbus import Sandbox, processes

NAMESPACE = {
    "name": "slow",
    "services": {"web": {"command": ["sh", "-c", "sleep 3071; touch /tmp/ready; exec sleep infinity"]}},
    "healthCheck": {"exec": {"command": ["test", "-e", "/tmp/ready"], "service": "web"}, "startPeriod": "5m"}}
PATH = "/v1/namespaces/slow/sandboxes/k"


class SlowStart:
    def __init__(self, server, **claim):
        self.server, self.seen = server, set()
        server.apply(NAMESPACE)
        self.answer = concurrent.futures.ThreadPoolExecutor().submit(server.api, "PUT", PATH, claim)

    def next(self):
        """The next sandbox made for the call, once its service runs."""
        def started():
            assert not self.answer.done(), self.answer.result().body
            return set(processes("sleep", "3071")) - self.seen

        [self.sleeper] = wait_for(started, 90)
        self.seen.add(self.sleeper)
        return self.server.api("GET", PATH, expect=200).json

    def kill_sandboxd(self):
        def field(pid, name):
            return int(re.search(rf"^{name}:.*\b(\d+)$", pathlib.Path(f"/proc/{pid}/status").read_text(), re.M)[1])

        pid = self.sleeper
        while field(pid, "NSpid") != 1:
            pid = field(pid, "PPid")
        os.kill(pid, signal.SIGKILL)

    def finish(self, status=201):
        os.kill(self.sleeper, signal.SIGTERM)
        assert self.answer.result().status == status, self.answer.result().body
        return Sandbox(self.server, self.answer.result().json)

    def ending(self, generation):
        def record():
            return self.server.api("GET", f"{PATH}?generation={generation}", expect=200).json

        wait_for(lambda: record()["state"] == "terminated", 60)
        return record()["termination"]["reason"]
