"""nimbus egress check, lint and diff."""
import json

import pytest

from support.nimbus import egress

RISKY = """name: risky
allowedHosts:
  - api.example.com
  - "*.github.io"
  - pastebin.com
  - API.example.com.
credentials:
  TOKEN: {hosts: ["*.example.com"]}
egress:
  deniedHosts: [old.example.com]
  rules:
    - {hosts: [old.example.com], methods: [POST]}
    - {hosts: [search.example.org], methods: [POST], paths: [/v1]}
"""


@pytest.mark.parametrize("method, url, code, reason, line", [
    ("DELETE", "https://api.example.com/x", 0, "allowed_host", 3),
    ("POST", "https://search.example.org/v1/q", 0, "rule", 13),
    ("GET", "https://old.example.com/", 1, "denied_host", 10),
    ("POST", "https://search.example.org/v10", 1, "write_to_untrusted_host", None)])
def test_check_names_the_line_that_decides(save, method, url, code, reason, line):
    result = egress("check", save(RISKY), method, url, "--json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["reason"], answer["line"]) == (code, reason, line)


@pytest.mark.parametrize("text", [RISKY, "\ufeff" + RISKY.replace("\n", "\r\n")])
def test_lint_gives_each_finding_its_line(save, text):
    result = egress("lint", path := save(text))
    assert result.returncode == 1
    assert {tuple(line.removeprefix(f"{path}:").split(": ")[:2]) for line in result.stdout.splitlines()} == {
        ("4", "shared-hosting"), ("5", "open-upload"), ("6", "shadowed"), ("8", "wide-credential"),
        ("12", "dead")}


def test_lint_passes_once_its_findings_are_accepted(save):
    path = save({"allowedHosts": ["pastebin.com"]})
    codes = [egress("lint", path, "--accept", accepted).returncode
             for accepted in ("open-upload:pastebin.com", "dead:pastebin.com", "pastebin.com")]
    assert codes == [0, 1, 2]


def test_check_agrees_with_each_example_of_a_diff(save):
    old = save({"allowedHosts": ["a.example.com", "db.example.com:5432"]})
    new = save({"allowedHosts": ["*.b.example.com"], "egress": {
        "deniedHosts": ["c.example.com"],
        "rules": [{"hosts": ["d.example.com"], "methods": ["PUT"], "paths": ["/v1"]}]}})
    changes = json.loads(egress("diff", old, new, "--json").stdout)
    assert len(changes["opens"]) == 2 and len(changes["closes"]) == 4
    for direction, codes in (("opens", [1, 0]), ("closes", [0, 1])):
        for change in changes[direction]:
            method, url = change["example"].split()[:2]
            assert [egress("check", side, method, url).returncode for side in (old, new)] == codes, change
    assert [egress("diff", old, new, *flag).returncode for flag in ([], ["--exit-code"])] == [0, 1]


def test_diff_ignores_a_change_of_spelling(save):
    result = egress("diff", save({"allowedHosts": ["*.example.com", "a.example.com"]}),
                    save("allowedHosts: ['*.EXAMPLE.com.']"), "--exit-code")
    assert (result.returncode, result.stdout) == (0, "Both permit the same requests.\n")


@pytest.mark.parametrize("command", ["lint {}", "diff {} {}", "check {} GET https://a.test/", "replay {} -"])
def test_a_wrong_policy_is_exit_code_2_and_names_the_entry(save, command):
    result = egress(*command.replace("{}", str(save({"allowedHosts": ["https://a.test/"]}))).split())
    assert result.returncode == 2 and "allowedHosts[0]" in result.stderr


@pytest.mark.parametrize("text, cause", [
    ("allowedHosts: [a.test] # ours\regress: {reads: false}\n", "CR alone"),
    ("egress:\n  reads: false\n\tdeniedHosts: [a.test]\n", "tabs"),
    ("name:\u00a0app\negress: {reads: false}\n", "no-break space")])
def test_a_character_that_cannot_be_seen_is_named(save, text, cause):
    result = egress("lint", save(text))
    assert result.returncode == 2 and cause in result.stderr


def test_diff_takes_a_policy_alone_to_leave_credentials_as_they_are(save):
    namespace = save({"name": "app", "credentials": {"TOKEN": {"hosts": ["a.test"]}}})
    for other, code in (save({}), 0), (save({"name": "app"}), 1):
        assert egress("diff", namespace, other, "--exit-code").returncode == code
        assert egress("diff", other, namespace, "--exit-code").returncode == code


@pytest.mark.parametrize("host, code", [
    ("s3.eu-west-1.amazonaws.com", 1), ("ours.s3.eu-west-1.amazonaws.com", 0),
    ("*.blob.core.windows.net", 1), ("ours.blob.core.windows.net", 0)])
def test_lint_tells_anyones_storage_from_ones_own(save, host, code):
    assert egress("lint", save({"allowedHosts": [host]})).returncode == code


def test_the_tools_understand_pushes_mcp_and_asking(tmp_path):
    def file(name, **keys):
        (tmp_path / name).write_text(json.dumps({"egress": keys}))
        return tmp_path / name

    push = {"type": "git-push", "hosts": ["git.test"], "repos": ["acme/app"], "refs": ["refs/heads/agent/*"]}
    rule = {"hosts": ["mcp.test"], "routes": ["/mcp"], "mcp": {"tools": ["search"]}}
    narrow = file("narrow", grants=[push], rules=[rule])
    url = "https://git.test/acme/app.git/git-receive-pack"
    for arguments, verdict in [([url, "--ref", "refs/heads/agent/a"], "allow grant"),
                               ([url, "--ref", ":refs/heads/agent/a"], "deny ref_not_permitted"),
                               (["https://mcp.test/mcp", "--tool", "search"], "allow rule"),
                               (["https://mcp.test/mcp", "--tool", "erase"], "deny tool_not_permitted")]:
        assert egress("check", narrow, "POST", *arguments).stdout.startswith(verdict)
    assert egress("lint", narrow).stdout == ""

    wide = file("wide", ask={"hosts": ["api.test"]}, grants=[push, push | {"refs": ["refs/heads/*"], "delete": True}],
                rules=[rule, rule | {"mcp": {"tools": ["search", "erase"]}}])
    findings = json.loads(egress("lint", wide, "--json").stdout)["findings"]
    assert [(each["code"], each["entry"]) for each in findings] == [
        ("shadowed", "egress.rules[0].hosts[0]"), ("wide-push", "egress.grants[1].hosts[0]")]
    changes = json.loads(egress("diff", narrow, wide, "--json").stdout)
    assert changes["closes"] == [] and sorted(each["what"] for each in changes["opens"]) == [
        "deleting refs/heads/* in acme/app at git.test", "git pushes of refs/heads/* to acme/app at git.test",
        "the MCP tool erase by POST /mcp at mcp.test", "writes that someone approves, to api.test"]
    plain = file("plain", grants=[push], rules=[{"hosts": ["mcp.test"], "routes": ["/mcp"], "methods": ["POST"]}])
    assert [each["what"] for each in json.loads(egress("diff", narrow, plain, "--json").stdout)["opens"]] == [
        "POST /mcp at mcp.test"]
