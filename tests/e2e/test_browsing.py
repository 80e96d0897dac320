"""What a leak budget costs real clients on a real site, and what the server shows of it. With -s it prints that."""
import json
import pathlib
import socket
import subprocess

import pytest

from support.basics import BUILD, wait_for
from support.nimbus import egress
from support.replicas import metric

MANUAL, PORT = pathlib.Path("/usr/share/doc/python3/html"), 8443
SITE = f"https://ro.test:{PORT}"
NAMESPACE = {"imageRepository": "sandbox-base:clients", "resources": {"cpu": 2, "memory": "2Gi"}}

pytestmark = pytest.mark.skipif(
    not (MANUAL.exists() and (BUILD / "share/nimbus/images/sandbox-base:clients").exists()),
    reason="needs python3-doc and tests/e2e/prepare")

# Each reads the table of contents, and follows 200 of its links.
LINKS = "grep -o 'library/[^\":#]*\\.html' | awk '!seen[$0]++' | head -200 | sed \"s|^|$SITE/|\""
CRAWLERS = {
    "curl": f"curl -sSf $SITE/contents.html | {LINKS} | xargs curl -sSf >/dev/null",
    "curl --compressed": f"curl -sSf --compressed $SITE/contents.html | {LINKS}"
                         " | xargs curl -sSf --compressed >/dev/null",
    "wget": f"wget -qO- $SITE/contents.html | {LINKS} | wget -qO /dev/null -i -",
    "Python": ["python3", "-c", """if True:
        import os, re, requests, urllib.parse
        session = requests.Session()
        page = session.get(os.environ["SITE"] + "/contents.html")
        for link in list(dict.fromkeys(re.findall(r'href="(library/[^":#]*[.]html)', page.text)))[:200]:
            session.get(urllib.parse.urljoin(page.url, link)).raise_for_status()"""],
}


@pytest.fixture(scope="module")
def site(pki, tmp_path_factory):
    folder, certificate = tmp_path_factory.mktemp("nginx"), pki.issue(["ro.test"])
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ include /etc/nginx/mime.types; access_log off; gzip on; gzip_types *; root {MANUAL};
          server {{ listen 127.0.0.1:{PORT} ssl http2;
                    ssl_certificate {certificate}; ssl_certificate_key {certificate}; }} }}""")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    with subprocess.Popen(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf"]) as nginx:
        wait_for(listens)
        yield
        nginx.terminate()


def browse(server, name, command, budget, **options):
    """The records of what the site was asked."""
    sandbox = server.create({"name": name, **NAMESPACE, "envVars": {"SITE": SITE}, "egress": {"leakBudget": budget}})
    sandbox.exec(command, **options)
    records = [record for record in sandbox.get("/audit").lines if "decision" in record]
    assert "leak_budget" not in [record["reason"] for record in records]
    print(f"\n{len(records)} requests cost {sandbox.get().json['leak']['spentBytes']} bytes")
    return [record for record in records if record["host"] == "ro.test"]


@pytest.mark.parametrize("client", CRAWLERS)
def test_following_200_links_costs_at_most_1_kib(server, name, site, client):
    records = browse(server, name, CRAWLERS[client], "1Ki")
    assert [record["status"] for record in records] == [200] * 201


def test_20_pages_in_chromium_cost_at_most_4_kib(server, name, site):
    files = ["browse.js", "package.json", "node_modules/playwright-core"]
    packed = subprocess.check_output(["tar", "-c", "-C", pathlib.Path(__file__).parent / "sdk", *files])
    records = browse(server, name, "tar -x && node browse.js", "4Ki", input=packed, text=False)
    paths = {record["path"] for record in records if record["status"] == 200}
    assert sum(path.endswith(".html") for path in paths) == 20
    assert {".css", ".js", ".svg"} <= {pathlib.PurePath(path).suffix for path in paths}


def test_a_claims_links_are_cheap_and_every_view_shows_what_is_spent(server, name, untrusted):
    server.apply({"name": name, "warmPool": {"minSize": 1}, "egress": {"leakBudget": 20}})
    wait_for(lambda: server.api("GET", f"/v1/namespaces/{name}").json["status"]["warmPool"]["ready"])
    assert "links[0]" in server.cli("create", f"{name}/k", "--link", "ro.test/start", check=False).stderr
    sandbox = server.create(name, links=[f"{untrusted.url}/start"])
    assert sandbox.created["fromWarmPool"] and sandbox.created["leak"] == {"budgetBytes": 20, "spentBytes": 0}
    assert sandbox.exec(f"curl -sS {untrusted.url}/start").stdout == "ok"
    server.api("PUT", f"{sandbox.path}/policy", {"egress": {"leakBudget": 10}}, expect=200)
    assert sandbox.exec(f"curl -sS {untrusted.url}/start").stdout == "ok"
    assert "leak_budget" in sandbox.exec(f"curl -sS {untrusted.url}/other").stdout
    assert [request.path for request in untrusted.requests] == ["/start"] * 2

    leak = {"budgetBytes": 10, "spentBytes": 2}
    assert sandbox.get().json["leak"] == json.loads(server.cli("top", sandbox.name, "--json").stdout)["leak"] == leak
    assert all("2 B of 10 B spent" in server.cli(command, sandbox.name).stdout for command in ("get", "top"))
    assert metric(server, "nimbus_leak_spent_bytes") == 2
    sandbox.exec(f"curl -sS {untrusted.url}/start")
    sandbox.delete()
    assert sandbox.get().json["leak"] == {**leak, "spentBytes": 3}

    log = sandbox.get("/audit").body.decode()
    assert "1 refused as over the budget" in egress("report", input=log).stdout
    for budget, change in [(10, ""), (2, "allow read -> deny leak_budget"), (100, "deny leak_budget -> allow read")]:
        changes = egress("replay", server.file({"egress": {"leakBudget": budget}}), input=log).stdout
        assert change in changes and changes.count("\n") == bool(change)
    suggested = json.loads(egress("suggest", input=log).stdout)["egress"]
    assert (suggested["reads"], suggested["rules"], suggested["leakBudget"]) == (True, [], 10)


@pytest.mark.parametrize("length", [1, 200])
def test_no_number_of_links_keeps_a_policy_off_the_record(server, name, length):
    policy = {"leakBudget": 9, "links": ["https://ro.test/"], "requireCredential": ["rw.test"]}
    links = [f"https://ro.test/{number}/{'x' * length}" for number in range(1000)]
    log = server.create({"name": name, "egress": policy}, links=links).get("/audit").body.decode()
    assert json.loads(egress("suggest", input=log).stdout)["egress"]["requireCredential"] == ["rw.test"]
