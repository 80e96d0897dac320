"""The files of examples/ as they are, against loopback origins that stand in for their hosts."""
import re
import urllib.parse

import pytest

from support.basics import ROOT
from support.git_origin import make_repository, serve_git
from support.nimbus import egress, run_cli
from support.origins import Origin

EXAMPLES = ROOT / "examples"
HOSTS = ["github.com", "api.github.com", "search.example.com", "notes.example.com", "news.example.org",
         "wiki.corp.example.com"]
CURL = "curl -sS -o /dev/null -w '%{http_code} %header{nimbus-egress-reason}\\n'"


@pytest.fixture
def web(pki, host):
    (host.folder / "hosts").write_text(f"127.0.0.1 {' '.join(HOSTS)}\n")
    with Origin(pki.server_context(HOSTS), port=443) as origin:
        yield origin


def run_example(host, example, secret, script):
    arguments = ["run", EXAMPLES / example, *host.flags, "--secret", secret, "--", "sh", "-ec", script]
    return [line.strip() for line in run_cli(arguments, {secret: "real"}).stdout.splitlines()]


def test_coding_agent(host, web, tmp_path):
    make_repository(tmp_path / "app", {"README": "cloned\n"})
    serve_git(web, tmp_path, "/example")
    api = f'{CURL} -d x -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com'
    assert run_example(host, "coding-agent.yaml", "GITHUB_TOKEN", f"""
        git clone -q https://github.com/example/app && cd app && cat README
        git config http.extraHeader "Authorization: Bearer $GITHUB_TOKEN"
        git push -q origin HEAD:leak || echo no push
        git push -q origin HEAD:agent/fix
        {api}/repos/example/app/pulls
        {api}/repos/example/app/issues/7/comments
        {CURL} -d x -H "Authorization: Bearer a-strangers" https://api.github.com/repos/example/app/pulls
        {api}/repos/example/app/pulls/7/merge -X PUT
        {api}/repos/example/app/merges
        {api}/repos/example/app/keys
        {api}/repos/example/app/transfer
        {api}/gists""") == ["cloned", "no push", "200", "200", "403 foreign_credential",
                            *["403 write_to_untrusted_host"] * 5]
    writes = {(each.path, each.headers.get("authorization")) for each in web.requests if each.method != "GET"}
    assert writes == {("/example/app/git-upload-pack", None), ("/example/app/git-receive-pack", "Bearer real"),
                      ("/repos/example/app/pulls", "Bearer real"),
                      ("/repos/example/app/issues/7/comments", "Bearer real")}


def test_research_agent(host, web):
    assert run_example(host, "research-agent.yaml", "SEARCH_KEY", f"""
        {CURL} -d q -H "X-Api-Key: $SEARCH_KEY" https://search.example.com/v1/search
        {CURL} https://news.example.org/story
        {CURL} -d findings https://notes.example.com/new
        {CURL} -d q -H "X-Api-Key: a-strangers" https://search.example.com/v1/search
        {CURL} -X DELETE https://notes.example.com/7
        {CURL} https://news.example.org/$(printf %03000d 0)
        {CURL} https://wiki.corp.example.com/""") == [
            *["200"] * 3, "403 foreign_credential", "403 write_to_untrusted_host", "403 read_too_large",
            "403 denied_host"]
    assert [(each.path, each.headers.get("x-api-key")) for each in web.requests] == [
        ("/v1/search", "real"), ("/story", None), ("/new", None)]


def test_research_agent_cannot_send_a_file_of_20_kb_in_reads(host, web):
    verdicts = run_example(host, "research-agent.yaml", "SEARCH_KEY", f"""
        head -c 20000 /dev/urandom | basenc --base64url -w 1500 |
            while read -r piece; do {CURL} "https://news.example.org/?$piece"; done""")
    assert verdicts == ["200"] * 5 + ["403 leak_budget"] * 13
    assert sum(len(each.target) for each in web.requests) <= 8192


def test_web_preview(server, tmp_path, untrusted):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("<h1>Hello</h1>")
    server.cli("apply", EXAMPLES / "web-preview.yaml")
    sandbox = server.create("web-preview")
    server.cli("cp", tmp_path / "site", f"{sandbox.name}:/workspace")
    url = urllib.parse.urlsplit(server.cli("preview", sandbox.name).stdout.strip())
    page = server.request("GET", f"/?{url.query}", headers={"Host": url.netloc})
    assert (page.status, page.body) == (200, b"<h1>Hello</h1>")
    assert sandbox.exec(f"{CURL} {untrusted.url}").stdout == "403 reads_disabled\n" and not untrusted.requests


def test_each_passes_the_lint_and_so_does_the_readmes(tmp_path):
    (tmp_path / "readme.yaml").write_text(re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    for example in [*EXAMPLES.glob("*.yaml"), tmp_path / "readme.yaml"]:
        result = egress("lint", example)
        assert (result.returncode, result.stdout) == (0, "")
