"""An mcp rule, between the client and the server of the real MCP SDK."""
import json
import subprocess

from support.sdk import CLIENTS, SDK, copy_sdk, needs_clients


@needs_clients
def test_only_the_listed_tool_is_called(server, name, pki):
    with subprocess.Popen(["node", SDK / "mcp-server.js", pki.issue(["ro.test"])], stdout=subprocess.PIPE,
                          text=True) as origin:
        try:
            url = f"https://ro.test:{int(origin.stdout.readline())}/mcp"
            rule = {"hosts": ["ro.test"], "routes": ["/mcp"], "mcp": {"tools": ["search"]}}
            sandbox = server.create({"name": name, **CLIENTS, "egress": {"reads": False, "rules": [rule]}})
            copy_sdk(sandbox)
            seen = json.loads(sandbox.exec(["node", "mcp-client.js", url]).stdout)
        finally:
            origin.kill()
        assert origin.stdout.read().split() == ["search", "closed"]
    assert "the tools search. This request calls erase" in seen.pop("erase")
    assert '"resources/read" is no part of the handshake' in seen.pop("note")
    assert seen == {"tools": ["search", "erase"], "resources": 1, "search": "search has run", "progress": 1}
    assert [(each["reason"], each["tools"]) for each in sandbox.get("/audit").lines if "tools" in each] == [
        ("rule", ["search"]), ("tool_not_permitted", ["erase"])]
