"""Runs the real egress-proxy on its own, and opens connections through it."""
import http.client
import json
import os
import pathlib
import re
import signal
import socket
import ssl
import subprocess
import urllib.request

from support.basics import binary, wait_for
from support.clients import Http1Client, Http2Client

# The tests have a network namespace to themselves, so these are free.
PROXY, TRANSPARENT, DNS, ADMIN = 3128, 15001, 15053, 15002
NAMES = ["rw.test", "ro.test", "other.test", "a.b.rw.test", "xrw.test", "denied.test"]
LOOPBACK_IS_PUBLIC = ["--assume-public", "127.0.0.0/8", "--assume-public", "::1"]


class Proxy:
    """Every name of NAMES is 127.0.0.1, and v6.test is ::1."""

    def __init__(self, folder, pki, policy, flags=LOOPBACK_IS_PUBLIC, wrapper=(), program=None, with_seals=False,
                 more_hosts=""):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.state, self.log = self.folder / "state", self.folder / "log"
        self.policy_file, self.audit_file = self.folder / "policy.json", self.state / "audit.jsonl"
        (self.folder / "hosts").write_text(f"127.0.0.1 {' '.join(NAMES)}\n::1 v6.test\n{more_hosts}")
        self.command = [
            *wrapper, program or binary("egress-proxy"), "serve", "--state-dir", self.state, *flags,
            "--hosts-file", self.folder / "hosts", "--origin-ca", pki.ca_file,
            "--listen", f"127.0.0.1:{PROXY}", "--transparent-listen", f"127.0.0.1:{TRANSPARENT}",
            "--dns-listen", f"127.0.0.1:{DNS}", "--admin-listen", f"127.0.0.1:{ADMIN}"]
        if policy is not None:
            self.policy_file.write_text(json.dumps(policy))
            self.command += ["--policy", self.policy_file]
        if with_seals:
            self.seals_file = self.folder / "seals.json"
            self.seals_file.write_text("{}")
            self.command += ["--seals", self.seals_file]
        self.sockets = []
        self.start()

    def start(self):
        ready, theirs = os.pipe()
        with open(self.log, "a") as log, open(ready, "rb") as waiting:
            self.process = subprocess.Popen(
                [*self.command, "--ready-fd", str(theirs)], stderr=log, pass_fds=[theirs])
            os.close(theirs)
            assert waiting.read(1), self.log.read_text()
        self.pid = self.process.pid
        self.contexts = {}
        for protocol in (None, "http/1.1", "h2"):
            context = self.contexts[protocol] = ssl.create_default_context(cafile=self.state / "ca.pem")
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            context.set_ecdh_curve("prime256v1")
            context.set_alpn_protocols([protocol] if protocol else [])

    def stop(self):
        """A sanitizer's report, a leak's too, shows here as an exit code."""
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(30) == 0, self.log.read_text()
        for sock in self.sockets:
            sock.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self, policy=None):
        """Returns what the proxy logged about it."""
        before = len(self.log.read_text())
        if policy is not None:
            self.policy_file.write_text(policy if isinstance(policy, str) else json.dumps(policy))
        self.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: re.search(".*policy version.*", self.log.read_text()[before:]))[0]

    def seal(self, secret, *flags, host="rw.test"):
        command = [binary("egress-proxy"), "seal", "--public-key", self.state / "seal.pub", "--host", host]
        return subprocess.check_output([*command, *flags], input=secret, text=True).strip()

    def list_seal(self, name, secret, *flags, host="rw.test"):
        """Makes a seal the current one of that name, in a proxy that was started `with_seals`."""
        seal = self.seal(secret, "--name", name, *flags, host=host)
        self.seals_file.write_text(json.dumps({**json.loads(self.seals_file.read_text()), name: seal}))
        self.reload()
        return seal

    def records(self):
        return [json.loads(line) for line in self.audit_file.read_bytes().split(b"\n")[:-1]]

    def decisions(self, count):
        """Waits for that many records of requests and tunnels, and checks that there are no more."""
        def found():
            return [record for record in self.records() if "decision" in record]
        wait_for(lambda: len(found()) >= count)
        assert len(found()) == count
        return found()

    def metric(self, name):
        text = urllib.request.urlopen(f"http://127.0.0.1:{ADMIN}/metrics").read().decode()
        return float(re.search(rf"^nimbus_egress_{re.escape(name)} (\S+)", text, re.M)[1])

    def approvals(self, path="", body=None, token=None):
        """Calls /v1/approvals, with a POST if there is a body. Gives the status, and the JSON if there is any."""
        connection = http.client.HTTPConnection("127.0.0.1", ADMIN, timeout=30)
        token = token or (self.state / "approvals.token").read_text().strip()
        connection.request("POST" if body else "GET", f"/v1/approvals{path}", body and json.dumps(body),
                           {"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(response.read()) if is_json else None

    def questions(self, wait="0"):
        return self.approvals(f"?wait={wait}")[1]["approvals"]

    def dial(self, address="127.0.0.1", port=PROXY):
        self.sockets.append(sock := socket.create_connection((address, port), timeout=30))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def connect(self, host, port):
        sock = self.dial()
        sock.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += (byte := sock.recv(1))
            assert byte
        assert head.startswith(b"HTTP/1.1 200 ")
        return sock

    def secure(self, sock, name, protocol="http/1.1"):
        self.sockets.append(secured := self.contexts[protocol].wrap_socket(sock, server_hostname=name.strip("[]")))
        assert secured.selected_alpn_protocol() == protocol
        return secured

    def https(self, host, port, protocol="http/1.1", sni=None, sock=None):
        sock = self.secure(sock or self.connect(host, port), sni or host, protocol)
        return (Http2Client if protocol == "h2" else Http1Client)(sock, f"{sni or host}:{port}")

    def plain(self, host="rw.test"):
        """For absolute-form requests."""
        return Http1Client(self.dial(), host)


def read_to_end(sock):
    """A reset counts as the end."""
    data = b""
    try:
        while chunk := sock.recv(1 << 16):
            data += chunk
    except (ConnectionError, ssl.SSLError):
        pass
    return data
