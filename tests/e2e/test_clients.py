"""Cases P5 and P30: real clients in a real sandbox, told nothing about a proxy or a certificate."""
import contextlib
import json

import asyncssh
import pytest

from support import registries
from support.basics import BUILD
from support.databases import PASSWORD, Postgres
from support.git_origin import make_repository
from support.origins import Origin, run

pytestmark = pytest.mark.skipif(
    not (BUILD / "share/nimbus/images/sandbox-base:clients").exists(), reason="needs tests/e2e/prepare")

GREETING = "hello from the origin"
NAMESPACE = {"imageRepository": "sandbox-base:clients", "resources": {"cpu": 2, "memory": "2Gi", "pids": 1024}}
JAVA = """class Get { public static void main(String[] url) throws Exception {
  var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(url[0])).build();
  System.out.println(java.net.http.HttpClient.newHttpClient()
      .send(request, java.net.http.HttpResponse.BodyHandlers.ofString()).body()); } }"""

# Each prints the greeting, having got it from $URL.
CLIENTS = {
    "curl": "curl -sS $URL/",
    "wget": "wget -qO- $URL/",
    "git": "git clone -q $URL/git/project && cat project/greeting",
    "apt": "echo \"deb [trusted=yes] $URL/apt ./\" >/etc/apt/sources.list && apt-get -qq update"
           " && apt-get -qq install greeting && cat /greeting",
    "npm": "npm install --registry $URL/npm/ greeting && node -e 'require(\"greeting\")'",
    "node": "node -e 'fetch(process.env.URL).then((response) => response.text()).then(console.log)'",
    "pip": "pip install -q --index-url $URL/simple --target . greeting && python3 -m greeting",
    "requests": "python3 -c 'import os, requests; print(requests.get(os.environ[\"URL\"]).text)'",
    "go": "GOPROXY=$URL/go GOSUMDB=off go mod download greeting.test/m@v1.0.0"
          " && cat ~/go/pkg/mod/greeting.test/m@v1.0.0/greeting",
    "cargo": "cargo init -q --name app && echo 'greeting = {version = \"1\", registry = \"test\"}' >>Cargo.toml"
             " && CARGO_REGISTRIES_TEST_INDEX=$URL/git/index cargo fetch"
             " && cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs",
    "java": f"echo '{JAVA}' >Get.java && java Get.java $URL/",
    "chromium": "chromium --headless --no-sandbox --disable-background-networking --dump-dom $URL/",
}


@pytest.fixture
def registry(pki, tmp_path):
    with Origin(pki.server_context(["ro.test"], ["h2", "http/1.1"])) as origin:
        origin.url = f"https://ro.test:{origin.port}"
        make_repository(tmp_path / "project", {"greeting": GREETING})
        registries.serve_npm(origin, registries.write_tree(tmp_path / "modules", {
            "greeting/package.json": '{"name": "greeting", "version": "1.0.0"}',
            "greeting/index.js": f"console.log('{GREETING}')"}))
        registries.serve_files(origin, {
            "/": GREETING, **registries.apt_files(tmp_path, GREETING), **registries.pip_files(GREETING),
            **registries.go_files(GREETING), **registries.cargo_files(origin, tmp_path, GREETING)})
        yield origin


def writes(origin):
    return {request.path for request in origin.requests if request.method not in ("GET", "HEAD")}


@pytest.mark.parametrize("client", CLIENTS)
def test_p5_it_trusts_the_sandboxes_ca(server, name, registry, client):
    sandbox = server.create({"name": name, **NAMESPACE, "envVars": {"URL": registry.url},
                             "egress": {"grants": [{"type": "git-fetch", "hosts": ["ro.test"]}]}})
    result = sandbox.exec(CLIENTS[client], "--user", "root" if client == "apt" else "user")
    assert GREETING in result.stdout, result.stderr
    assert all(path.endswith("/git-upload-pack") for path in writes(registry))
    records = sandbox.get("/audit").lines
    assert any(record.get("host") == "ro.test" and record["tls"] for record in records)
    assert "/time/1/current" not in [record.get("path") for record in records]


@pytest.mark.parametrize("client", ["npm", "pip", "apt", "cargo"])
def test_it_installs_through_read_hosts_with_no_budget_to_spend(server, name, registry, client):
    # Debian 12's cargo reads an index without git only if it is told to. Later ones do so by default.
    variables = {"URL": registry.url, "RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    sandbox = server.create({"name": name, **NAMESPACE, "envVars": variables,
                             "egress": {"readHosts": ["ro.test"], "leakBudget": 0}})
    command = CLIENTS[client].replace("$URL/git/index", "sparse+$URL/index/")
    assert GREETING in sandbox.exec(command, "--user", "root" if client == "apt" else "user").stdout
    assert "read_host" in [record.get("reason") for record in sandbox.get("/audit").lines]
    assert sandbox.get().json["leak"] == {"budgetBytes": 0, "spentBytes": 0}


def test_java_takes_the_store_with_its_customary_password(server, name):
    sandbox = server.create({"name": name, **NAMESPACE})
    listing = "keytool -list -keystore /usr/local/share/ca-certificates/nimbus.jks -storepass "
    assert "trustedCertEntry" in sandbox.exec(listing + "changeit").stdout
    assert sandbox.exec(listing + "another", check=False).returncode != 0


def test_p30_npm_installs_without_its_audit_and_one_rule_permits_that(server, name, registry):
    sandbox = server.create({"name": name, **NAMESPACE, "envVars": {"npm_config_registry": f"{registry.url}/npm/"}})
    assert "added 1 package" in sandbox.exec("npm install greeting").stdout
    refused = sandbox.exec("npm audit", check=False)
    assert refused.returncode != 0 and "403" in refused.stderr and "vulnerabilit" not in refused.stdout
    assert writes(registry) == set()

    path = "/npm/-/npm/v1/security/advisories/bulk"
    server.api("PUT", f"{sandbox.path}/policy", expect=200,
               body={"egress": {"rules": [{"hosts": ["ro.test"], "methods": ["POST"], "paths": [path]}]}})
    report = json.loads(sandbox.exec("npm audit --json", check=False).stdout)
    assert report["vulnerabilities"]["greeting"]["via"][0]["title"] == "A test advisory"
    assert writes(registry) == {path}


def test_ssh_passes_only_to_a_named_port(server, name):
    logins = []

    class AnyoneMayEnter(asyncssh.SSHServer):
        def connection_made(self, connection):
            logins.append(connection)

        def begin_auth(self, _):
            return False

    def greet(process):
        process.stdout.write(GREETING)
        process.exit(0)

    async def listen():
        return await asyncssh.listen("127.0.0.1", 0, server_factory=AnyoneMayEnter, process_factory=greet,
                                     server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")])

    port = run(listen()).sockets[0].getsockname()[1]
    sandbox = server.create({"name": name, **NAMESPACE, "allowedHosts": [f"rw.test:{port}", "other.test"]})
    ssh = f"ssh -o StrictHostKeyChecking=no -p {port}"
    assert sandbox.exec(f"{ssh} other.test greet", check=False).returncode == 255 and not logins
    assert sandbox.exec(f"{ssh} rw.test greet").stdout == GREETING


def test_psql_passes_only_to_a_named_port(server, name):
    with contextlib.closing(Postgres()) as postgres:
        sandbox = server.create({"name": name, **NAMESPACE, "envVars": {"PGPASSWORD": PASSWORD},
                                 "allowedHosts": [f"rw.test:{postgres.port}", "other.test"]})
        psql = f"psql -U postgres -p {postgres.port} -c"
        assert sandbox.exec(f"{psql} 'CREATE TABLE refused ()' -h other.test", check=False).returncode == 2
        sandbox.exec(f"{psql} 'CREATE TABLE permitted ()' -h rw.test")
        assert postgres.query("postgres", "SELECT relname FROM pg_stat_user_tables") == [["permitted"]]
