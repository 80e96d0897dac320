"""Real servers on loopback: Gitea, MinIO and Squid."""
import base64
import contextlib
import http.client
import json
import os
import pathlib
import shutil
import socket
import ssl
import subprocess
import tempfile

import pytest

from support.basics import CACHE, wait_for

PROGRAMS = CACHE / "peers/bin"


def program(name):
    if not (PROGRAMS / name).exists():
        pytest.skip("needs tests/agent/prepare")
    return PROGRAMS / name


@contextlib.contextmanager
def running(command, log, address, port, **options):
    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    with open(log, "w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            wait_for(listens, 120)
            yield process
        finally:
            process.kill()


class Gitea:
    """At https://git.example.com, where `token` is that of the user "acme"."""

    HOST, ADDRESS = "git.example.com", "127.0.0.3"

    def __init__(self, folder, pki, stack):
        certificate, self.folder = pki.issue([self.HOST, self.ADDRESS]), folder
        self.context = ssl.create_default_context(cafile=pki.ca_file)
        (folder / "app.ini").write_text(f"""
            I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
            RUN_USER = root
            [server]
            PROTOCOL = https
            HTTP_ADDR = {self.ADDRESS}
            HTTP_PORT = 443
            ROOT_URL = https://{self.HOST}/
            LOCAL_ROOT_URL = https://{self.ADDRESS}/
            CERT_FILE = {certificate}
            KEY_FILE = {certificate}
            DISABLE_SSH = true
            OFFLINE_MODE = true
            LFS_START_SERVER = true
            [database]
            DB_TYPE = sqlite3
            [security]
            INSTALL_LOCK = true
            [cron]
            ENABLED = false
            [cron.update_checker]
            ENABLED = false
            [actions]
            ENABLED = false
            [oauth2]
            ENABLED = false
            [log]
            LEVEL = Warn
            [git.config]
            receive.certNonceSeed = for-signed-pushes
            receive.shallowUpdate = true""")
        gitea = [program("gitea"), "--work-path", folder, "--config", folder / "app.ini"]
        variables = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "USER": "root"}
        subprocess.run([*gitea, "migrate"], env=variables, check=True, capture_output=True)
        created = subprocess.check_output(
            [*gitea, "admin", "user", "create", "--username", "acme", "--email", "acme@example.test",
             "--random-password", "--must-change-password=false", "--access-token"], env=variables, text=True)
        self.token = next(word for word in created.split() if len(word) == 40)
        stack.enter_context(running([*gitea, "web"], folder / "output", self.ADDRESS, 443, env=variables))

    def api(self, method, path, body=None):
        connection = http.client.HTTPSConnection(self.ADDRESS, context=self.context)
        connection.request(method, "/api/v1" + path, body and json.dumps(body),
                           {"Authorization": f"token {self.token}", "Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return json.loads(response.read() or "null")

    def create(self, name, files={}):
        """A private repository with one commit on main, and another if there are files."""
        self.api("POST", "/user/repos", {"name": name, "private": True, "auto_init": True, "default_branch": "main"})
        if files:
            self.api("POST", f"/repos/acme/{name}/contents", {"files": [
                {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
                for path, text in files.items()]})
        return f"https://{self.HOST}/acme/{name}.git"

    def refs(self, name):
        listing = subprocess.check_output(
            ["git", "--git-dir", self.folder / f"data/gitea-repositories/acme/{name}.git", "show-ref"], text=True)
        return {ref: commit for commit, ref in map(str.split, listing.splitlines())}


class Minio:
    HOST, PORT = "rw.test", 9000
    KEY_ID, SECRET_KEY = "AKIAONLYFORTHESETESTS", "a/secret+key/that/the/client/never/has"

    def __init__(self, folder, pki, stack):
        (folder / "certs").mkdir()
        certificate = pki.issue([self.HOST, "127.0.0.1"])
        for name in ["public.crt", "private.key"]:
            key, _, public = certificate.read_text().partition("-----BEGIN CERT")
            (folder / "certs" / name).write_text(key if name == "private.key" else "-----BEGIN CERT" + public)
        variables = {"HOME": str(folder), "MINIO_ROOT_USER": self.KEY_ID, "MINIO_ROOT_PASSWORD": self.SECRET_KEY,
                     "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
        command = [program("minio"), "server", "--certs-dir", folder / "certs", "--address",
                   f"127.0.0.1:{self.PORT}", folder / "data"]
        stack.enter_context(running(command, folder / "output", "127.0.0.1", self.PORT, env=variables))
        self.url = f"https://{self.HOST}:{self.PORT}"
        context = ssl.create_default_context(cafile=pki.ca_file)

        def is_ready():
            connection = http.client.HTTPSConnection("127.0.0.1", self.PORT, context=context)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200

        wait_for(is_ready, 120)


class Squid:
    """It wants a password, permits CONNECT only to `tunnel_ports`, and alone knows the names in `hosts`."""

    PORT, USER, PASSWORD = 3129, "nimbus", "p@ss:w0rd/x"

    def __init__(self, stack, hosts, tunnel_ports, address="127.0.0.1"):
        # Its own user must be able to get there.
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o777)
        digest = subprocess.check_output(["openssl", "passwd", "-apr1", "-stdin"], input=self.PASSWORD, text=True)
        (folder / "passwords").write_text(f"{self.USER}:{digest}")
        (folder / "hosts").write_text(hosts)
        (folder / "squid.conf").write_text(f"""
            http_port {address}:{self.PORT}
            visible_hostname squid.test
            hosts_file {folder}/hosts
            dns_nameservers 127.0.0.1
            dns_timeout 1 seconds
            auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/passwords
            acl known proxy_auth REQUIRED
            acl tunnel_ports port {" ".join(map(str, tunnel_ports))}
            acl blocked dstdomain blocked.corp.test
            http_access deny !known
            http_access deny blocked
            http_access deny CONNECT !tunnel_ports
            http_access allow all
            cache deny all
            access_log stdio:{folder}/access
            cache_log {folder}/log
            pid_filename none
            pinger_enable off\n""")
        self.access = folder / "access"
        self.url = f"http://{self.USER}:p%40ss%3Aw0rd%2Fx@{address}:{self.PORT}"
        self.token = base64.b64encode(f"{self.USER}:{self.PASSWORD}".encode()).decode()
        squid = shutil.which("squid", path=os.environ["PATH"] + ":/usr/sbin")
        command = [squid, "-N", "-n", f"test{folder.stat().st_ino}", "-f", folder / "squid.conf"]
        stack.enter_context(running(command, folder / "output", address, self.PORT))

    def saw(self, text):
        return wait_for(lambda: any(text in line and self.USER in line for line in self.access.read_text().split("\n")))
