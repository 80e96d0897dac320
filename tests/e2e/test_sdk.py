"""Runs the programs of sdk/, which use the unmodified E2B SDK, against a real server."""
import json
import os
import shutil
import subprocess

from support.git_origin import make_repository, serve_git
from support.registries import serve_npm
from support.sdk import SDK, copy_sdk, needs_clients

MODULES = SDK / "node_modules"

pytestmark = needs_clients


def run_program(server, program, **variables):
    addresses = {"E2B_API_URL": server.url, "E2B_SANDBOX_URL": server.url, "E2B_DOMAIN": "localhost"}
    result = subprocess.run(
        ["node", SDK / program], capture_output=True, text=True, timeout=240,
        env={**os.environ, **server.env, **addresses, "E2B_API_KEY": server.key, **variables})
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_days_work(server, name, untrusted, tmp_path):
    make_repository(tmp_path / "app", {"package.json": json.dumps({"devDependencies": {"vite": "*"}})})
    serve_git(untrusted, tmp_path)
    serve_npm(untrusted, MODULES)
    server.apply({"name": name, "imageRepository": "sandbox-base:clients",
                  "resources": {"cpu": 2, "memory": "768Mi", "disk": "1Gi"},
                  "egress": {"grants": [{"type": "git-fetch", "hosts": ["ro.test"]}]}})
    run_program(server, "day.js", TEMPLATE=name, GIT_URL=f"{untrusted.url}/git/app",
                REGISTRY_URL=f"{untrusted.url}/npm/", CHROMIUM=shutil.which("chromium"))
    writes = {request.path for request in untrusted.requests if request.method != "GET"}
    assert writes == {"/git/app/git-upload-pack"}


def test_control_calls(server, name, trusted, untrusted):
    server.apply({"name": name, "allowedHosts": ["rw.test"]})
    run_program(server, "control.js", TEMPLATE=name, TRUSTED_URL=trusted.url, UNTRUSTED_URL=untrusted.url,
                E2B_API_KEY=server.key.replace("nimbus_", "e2b_"))
    assert (len(trusted.requests), len(untrusted.requests)) == (2, 2)


def test_the_model_vendors_sdks_pass_with_our_key_and_with_no_other(server, name, trusted):
    @trusted.route("/")
    async def model(request):
        await request.read()
        await request.reply(200, b'{"id": "answered"}', [("content-type", "application/json")])

    keys = {"OPENAI_API_KEY": "our-openai-key", "ANTHROPIC_API_KEY": "our-anthropic-key"}
    sandbox = server.create({"name": name, "imageRepository": "sandbox-base:clients", "allowedHosts": ["rw.test"],
                             "credentials": {variable: {"hosts": ["rw.test"]} for variable in keys},
                             "egress": {"requireCredential": ["rw.test"]}, "envVars": {"MODEL_URL": trusted.url}},
                            secrets=keys)
    copy_sdk(sandbox)
    for outcomes in json.loads(sandbox.exec("node models.js").stdout).values():
        assert [outcomes.pop("ours"), outcomes.pop("theirs in a cookie")] == ["answered"] * 2
        assert list(outcomes.values()) == ["foreign_credential"] * 6
    sent = [each.headers.get("x-api-key") or each.headers["authorization"] for each in trusted.requests]
    assert [key.removeprefix("Bearer ") for key in sent] == ["our-openai-key"] * 2 + ["our-anthropic-key"] * 2
    assert not any("stranger" in str(each.fields) for each in trusted.requests)
