"""Runs the commands of docs/coding-agent.md, and examples/github-app-token."""
import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import time
import urllib.parse

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.basics import BUILD, ROOT
from support.origins import Origin
from support.registries import serve_files, write_tree

FILES = {"index.html": "<h1>Helo</h1>\n",
         "Makefile": "test:\n\tgrep Hello index.html\nserve:\n\tbusybox httpd -p 8000\n"}


def apt_repository(folder, programs):
    """Each of this machine's programs as a package."""
    files = {"/./Packages": ""}
    for name in programs:
        control = f"Package: {name}\nVersion: 9:1\nArchitecture: all\nMaintainer: test\nDescription: test\n"
        (write_tree(folder / name, {"DEBIAN/control": control}) / "usr/bin").mkdir(parents=True)
        shutil.copy(shutil.which(name), folder / name / "usr/bin")
        subprocess.run(["dpkg-deb", "-Znone", "--build", folder / name], check=True, capture_output=True)
        deb = files[f"/{name}.deb"] = (folder / f"{name}.deb").read_bytes()
        files["/./Packages"] += (
            f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n\n")
    return files


def test_the_guide(server, gitea, tmp_path, cleanup):
    gitea.create("app", FILES)
    main = gitea.refs("app")["refs/heads/main"]
    mirror = cleanup.enter_context(Origin())
    serve_files(mirror, apt_repository(tmp_path, ["make", "busybox"]))
    variables = {**server.env, "PATH": f"{BUILD}/bin:{os.environ['PATH']}", "GIT_TOKEN": gitea.token}
    printed = ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/coding-agent.md").read_text(), re.S):
        if kind == "yaml":
            (tmp_path / "agent.yaml").write_text(block)
        elif kind == "text":
            for line in block.splitlines():
                assert " ".join(line.strip(" …").split()) in " ".join(printed.split())
        else:
            result = subprocess.run(["bash", "-ec", block], cwd=tmp_path, env=variables, text=True, timeout=120,
                                    stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            printed = result.stdout
            assert (result.returncode == 0) == ("HEAD:main" not in block), printed
        if "nimbus create" in block:
            sources = f"deb [trusted=yes] http://ro.test:{mirror.port} ./"
            server.cli("exec", "agent/fix", "-u", "root", "--", "sh", "-c", f"echo '{sources}' >/etc/apt/sources.list")
        if "nimbus preview" in block:
            url = urllib.parse.urlsplit(printed.split()[-1])
            assert server.request("GET", f"/?{url.query}", headers={"Host": url.netloc}).body == b"<h1>Hello</h1>\n"

    [pull] = gitea.api("GET", "/repos/acme/app/pulls")
    assert (pull["head"]["ref"], pull["merged"], gitea.refs("app")["refs/heads/main"]) == ("agent/hello", False, main)
    assert [each["body"] for each in gitea.api("GET", "/repos/acme/app/issues/1/comments")] == ["The tests pass."]


def test_the_example_keeps_a_github_apps_token_fresh(server, name, trusted, tmp_path, cleanup):
    key = rsa.generate_private_key(65537, 2048)
    (tmp_path / "app.pem").write_bytes(key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()))
    github = cleanup.enter_context(Origin())

    @github.route("/app/installations/42/access_tokens")
    async def issue(request):
        asked = json.loads(await request.read())
        signed, _, signature = request.headers["authorization"].removeprefix("Bearer ").rpartition(".")
        key.public_key().verify(
            base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        valid = claims["iss"] == "7" and claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        answer = {"token": f"ghs_{len(github.requests)}_for_{asked['repositories'][0]}"}
        await request.reply(201 if valid else 401, json.dumps(answer, indent=2).encode())

    namespace = {"name": name, "credentials": {"GITHUB_TOKEN": {"hosts": ["rw.test"]}}}
    sandbox, neighbour = server.create(namespace, "a"), server.create(name, "b")
    server.cli("secret", "set", name, "GITHUB_TOKEN", input="shared-value")
    seal = sandbox.exec("printf $GITHUB_TOKEN").stdout
    variables = {**server.env, "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
                 "GITHUB_API_URL": f"http://127.0.0.1:{github.port}"}
    for _ in range(2):
        subprocess.run([ROOT / "examples/github-app-token", "--once", "7", "42", tmp_path / "app.pem", "app",
                        sandbox.name], env=variables, check=True)
        sandbox.exec(f"curl -sSf --oauth2-bearer {seal} {trusted.url}")

    server.cli("secret", "delete", sandbox.name, "GITHUB_TOKEN")
    assert "revoked" in sandbox.exec(f"curl -sS --oauth2-bearer {seal} {trusted.url}").stdout
    neighbour.exec(f"curl -sSf --oauth2-bearer $GITHUB_TOKEN {trusted.url}")
    assert [each.headers["authorization"].split()[1] for each in trusted.requests] == [
        "ghs_1_for_app", "ghs_2_for_app", "shared-value"]
    changes = server.api("GET", f"/v1/changes?namespace={name}").json["changes"]
    assert [each["action"] for each in changes[-3:]] == ["sandbox.secret.set"] * 2 + ["sandbox.secret.delete"]
