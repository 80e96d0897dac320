"""What an agent meets inside a sandbox: the cases A1 to A12."""
import json
import os
import shutil
import subprocess
import urllib.parse

import pytest

from support import registries
from support.basics import wait_for
from support.images import busybox_root, make_layout
from support.origins import Origin
from support.sdk import CLIENTS, SDK, copy_sdk, needs_clients

# It answers every request with its name and the method, and allows no other origin.
ECHO = """use IO::Socket::INET; $server = IO::Socket::INET->new(Listen => 9, LocalPort => $ARGV[0], ReuseAddr => 1);
    while ($client = $server->accept) { ($method) = split " ", <$client>; $head = "";
      while (($line = <$client>) =~ /\\S/) { $head .= $line } $leak = $head =~ /nimbus/i ? " and a token" : "";
      print $client "HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\n\\r\\n$method $ARGV[0]$leak";
      close $client }"""
PORTS = {"services": {f"s{port}": {"command": ["perl", "-e", ECHO, str(port)], "port": port} for port in [3000, 8000]}}


def open_preview(server, url, headers={}):
    parts = urllib.parse.urlsplit(url)
    return server.request("GET", f"/?{parts.query}", headers={"Host": parts.netloc, **headers})


def test_a1_a_private_clone_and_a_commit_need_no_set_up(server, gitea, name):
    url = gitea.create(name)
    sandbox = server.create({"name": name, "egress": {"grants": [{"type": "git-fetch", "hosts": [gitea.HOST]}]},
                             "credentials": {"A_KEY": {"hosts": ["rw.test", f"{gitea.HOST}:8443"]},
                                             "TOKEN": {"hosts": ["*.example.com"]}}},
                            secrets={"A_KEY": "other", "TOKEN": gitea.token})
    script = f"git clone -q {url} . && git commit -q --allow-empty -m x && git log -1 --format=%ae && cat .git/config"
    printed = sandbox.exec(script).stdout
    assert printed.startswith("sandbox@nimbus.invalid") and "nbs1_" not in printed
    ask = "printf 'url=%s\\n' | git credential fill"
    assert "password=nbs1_" in sandbox.exec(ask % "https://RW.test:444/x").stdout
    for elsewhere in ["https://ro.test/x", "http://rw.test/x", "https://xrw.test/x"]:
        assert "nbs1_" not in sandbox.exec(ask % elsewhere, check=False).stdout
    sandbox.exec("git config --global credential.helper '!echo username=me; echo password=own; :'")
    assert "password=own" in sandbox.exec(ask % url).stdout


def test_a2_tools_count_the_sandboxes_cpus(server, name):
    script = "nproc; echo $GOMAXPROCS $PYTHON_CPU_COUNT"
    assert server.create({"name": name, "resources": {"cpu": "500m"}}).exec(script).stdout.split() == ["1"] * 3
    own = server.create({"name": name, "envVars": {"GOMAXPROCS": "7"}}, "own")
    assert own.exec(script).stdout.split() == ["1", "7", "1"]


@needs_clients
def test_a3_a6_chromium_is_online_and_says_how_to_do_without_its_own_sandbox(server, name):
    sandbox = server.create({"name": name, **CLIENTS})
    assert sandbox.exec("hostname -I").stdout.split() == ["198.18.0.2"]
    page = "'data:text/html,<script>document.write(\"online \" + navigator.onLine)</script>'"
    assert "online true" in sandbox.exec(f"chromium --headless --no-sandbox --dump-dom {page}").stdout
    assert "--no-sandbox" in sandbox.exec(f"chromium --headless --dump-dom {page}", check=False).stderr
    assert "Operation not permitted" in sandbox.exec("unshare --user true", check=False).stderr


@needs_clients
def test_a4_stock_vite_answers_under_the_preview_domain(server, name):
    sandbox = server.create({"name": name, **CLIENTS})
    copy_sdk(sandbox)
    sandbox.exec("echo '<h1>Hello</h1>' >index.html; setsid node_modules/.bin/vite >/dev/null 2>&1 &")
    url = sandbox.get("/previews/5173").json["url"]
    page = wait_for(lambda: (answer := open_preview(server, url)).status != 502 and answer, 60)
    assert page.status == 200 and b"Hello" in page.body and ".preview.test" in url


@needs_clients
def test_a5_a_page_calls_its_own_sandboxes_other_port_and_no_other(server, name):
    ours, theirs = (server.create({"name": name, **PORTS, "previews": {"crossPort": True}}, key) for key in "ab")
    without = server.create({"name": name + "-without", **PORTS})

    def calls(pages, targets):
        variables = {"CHROMIUM": shutil.which("chromium"), "PORT": str(server.port),
                     "CALLS": " ".join(f"http://8000-{each.id}.preview.test/" for each in targets)}
        urls = [each.created["services"][service]["previewUrl"] for each, service in pages]
        return json.loads(subprocess.check_output(["node", SDK / "ports.js", *urls], env=os.environ | variables))

    assert calls([(theirs, "s8000"), (ours, "s3000")], [ours, theirs]) == ["PUT 8000", "blocked"]
    assert calls([(without, "s8000"), (without, "s3000")], [without]) == ["blocked"]
    forged = {"Origin": f"http://3000-{ours.id}.preview.test"}
    assert open_preview(server, f"http://8000-{ours.id}.preview.test/", forged).status == 401


def test_previews_are_public_only_if_both_the_namespace_and_the_claim_say_so(server, name):
    server.apply({"name": name, **PORTS})
    assert "previews.public" in server.api(
        "PUT", f"/v1/namespaces/{name}/sandboxes/k", {"publicPreviews": True}, expect=400).json["message"]
    server.apply({"name": name, **PORTS, "previews": {"public": True}, "warmPool": {"minSize": 1}})
    wait_for(lambda: server.api("GET", f"/v1/namespaces/{name}").json["status"]["warmPool"]["ready"])
    public, private = server.create(name, "a", publicPreviews=True), server.create(name, "b")
    url = public.created["services"]["s3000"]["previewUrl"]
    assert public.created["fromWarmPool"] and "?" not in url and open_preview(server, url).body == b"GET 3000"
    assert open_preview(server, url.replace(public.id, private.id)).status == 401
    assert open_preview(server, url.replace("3000", "49983")).status == 401


def test_a7_high_ids_work_or_apply_says_why_not(server, name, tmp_path):
    script = "touch f; tar -c --owner=300000 --group=300000 f | tar -x -C /tmp; stat -c %u:%g /tmp/f"
    assert server.create({"name": name}).exec(script, "--user", "root").stdout == "300000:300000\n"
    root = busybox_root(tmp_path / "root")
    os.chown(root / "bin", 300000, 300000)
    image = make_layout(server.folder / f"{name}-1", root, "--config.user", "300000")
    assert server.create({"name": name, "imageRepository": image}, "b").exec("touch /bin/x; id -u").stdout == "300000\n"
    os.chown(root / "bin", 1000690000, 0)
    image = make_layout(server.folder / f"{name}-2", root)
    assert '"/bin" whose owner is 1000690000' in server.apply({"name": name, "imageRepository": image})[
        "status"]["warnings"][0]
    image = make_layout(server.folder / f"{name}-3", root, "--config.user", "1000690000")
    refused = server.api("PUT", f"/v1/namespaces/{name}", {"name": name, "imageRepository": image}, expect=400)
    assert "only the ids below 524288" in refused.json["message"]


def test_a8_small_files_run_out_of_space_before_they_run_out_of_inodes(server, name):
    sandbox = server.create({"name": name, "resources": {"disk": "64Mi"}})
    fill = ["perl", "-e", 'while (open(F, ">", ++$n) && syswrite(F, "x") && close F) {} print $n']
    assert int(sandbox.exec(fill).stdout) > 14000
    assert int(sandbox.exec("df --output=avail . | tail -1").stdout) < 1024


def test_a9_an_images_own_roots_are_kept_and_commands_outlive_their_folder(server, name, tmp_path, pki):
    root = busybox_root(tmp_path / "root")
    shutil.copy(pki.ca_file, root / "own.pem")
    image = make_layout(server.folder / name, root, "--config.env", "SSL_CERT_FILE=/own.pem")
    printed = server.create({"name": name, "imageRepository": image}).exec(
        "cat $SSL_CERT_FILE; echo OURS; cat /usr/local/share/ca-certificates/nimbus.crt").stdout
    bundle, ours = printed.split("OURS\n")
    assert pki.ca_file.read_text() in bundle and ours in bundle

    sandbox = server.create({"name": name}, "moved")
    sandbox.exec("mv /workspace /moved", "--user", "root")
    assert sandbox.exec("pwd").stdout == "/home/user\n"
    assert sandbox.exec("pwd", "--workdir", "/workspace", check=False).returncode != 0


@needs_clients
def test_a9_pip_and_npm_install_for_the_user(server, name, pki, tmp_path):
    with Origin(pki.server_context(["ro.test"])) as origin:
        origin.url = f"https://ro.test:{origin.port}"
        registries.serve_npm(origin, registries.write_tree(tmp_path / "modules", {
            "greeting/package.json": '{"name": "greeting", "version": "1.0.0", "bin": {"greet": "index.js"}}',
            "greeting/index.js": "#!/usr/bin/env node\nconsole.log('from npm')"}))
        registries.serve_files(origin, registries.pip_files("from pip"))
        sandbox = server.create({"name": name, **CLIENTS})
        sandbox.exec(f"pip install -i {origin.url}/simple greeting && npm i -g --registry {origin.url}/npm/ greeting")
    assert sandbox.exec(["bash", "-lc", "python3 -m greeting; greet"]).stdout == "from pip\nfrom npm\n"
    assert sandbox.exec("npm prefix -g", "--user", "root").stdout == "/usr/local\n"


@pytest.mark.parametrize("owner", ["{}", "{}/k"], ids=["of the namespace", "of the sandbox"])
def test_a10_new_commands_have_a_secret_that_is_first_set_after_the_claim(server, name, trusted, owner):
    sandbox = server.create({"name": name, "credentials": {"TOKEN": {"hosts": ["rw.test"]}}}, envVars={"KEPT": "yes"})
    assert sandbox.exec("echo ${TOKEN-unset}").stdout == "unset\n"
    server.cli("secret", "set", owner.format(name), "TOKEN", input="late-value")
    sandbox.exec(f"curl -sSf --oauth2-bearer $TOKEN {trusted.url}/$KEPT")
    assert [(each.path, each.headers["authorization"]) for each in trusted.requests] == [("/yes", "Bearer late-value")]


def test_a11_no_signal_is_ignored_or_blocked(server, name):
    printed = server.create({"name": name}).exec(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]).stdout
    assert printed.split()[1::2] == ["0" * 16] * 2


def test_a12_cp_names_what_would_make_git_run_a_program(server, name, tmp_path):
    sandbox = server.create({"name": name})
    sandbox.exec("git init -q . && git init -q inner")
    assert server.cli("cp", f"{sandbox.name}:/workspace", "clean", cwd=tmp_path).stderr == ""
    sandbox.exec("echo evil >.git/hooks/pre-commit && git -C inner config core.fsmonitor evil")
    warnings = server.cli("cp", f"{sandbox.name}:/workspace", "out", cwd=tmp_path).stderr.splitlines()
    assert sorted(line.split()[2] for line in warnings) == [
        f"{tmp_path}/out/.git/hooks/pre-commit", f"{tmp_path}/out/inner/.git/config"]


def test_a_folder_of_the_image_can_be_renamed(server, name):
    script = """perl -e 'rename "/usr/share/git-core", "/opt/moved" or die $!' && ls /opt/moved"""
    assert "templates" in server.create({"name": name}).exec(script, "--user", "root").stdout
