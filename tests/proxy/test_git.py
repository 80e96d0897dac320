"""Case P29: the git-fetch grant, with the real git on both ends."""
import asyncio
import gzip

import pytest

from support.basics import wait_for
from support.clients import Aborted
from support.git_origin import git, make_repository, serve_git
from support.proxy import PROXY

GRANT = {"grants": [{"type": "git-fetch", "hosts": ["ro.test"]}]}
FETCH = b"0032want " + b"a" * 40 + b"\n00000009done\n"


def through(proxy, *arguments, **options):
    environment = {"https_proxy": f"http://127.0.0.1:{PROXY}", "GIT_SSL_CAINFO": str(proxy.state / "ca.pem")}
    return git(*arguments, environment=environment, **options)


def posts(origin):
    return [request for request in origin.requests if request.method == "POST"]


@pytest.fixture
def url(origin, tmp_path):
    make_repository(tmp_path / "served" / "repo", {"hello.txt": "hello"}, branches=40)
    for option in ["allowFilter", "allowAnySHA1InWant"]:
        git("config", f"uploadpack.{option}", "true", cwd=tmp_path / "served" / "repo", check=True)
    serve_git(origin, tmp_path / "served")
    return f"https://ro.test:{origin.port}/git/repo"


def test_without_the_grant_a_clone_is_refused_and_told_of_it(proxy, origin, url, tmp_path):
    assert "403" in through(proxy, "clone", url, tmp_path / "clone").stderr
    assert posts(origin) == []
    response = proxy.https("ro.test", origin.port).post("/git/repo/git-upload-pack", FETCH)
    assert response.status == 403 and b'{"type": "git-fetch", "hosts": ["ro.test"]}' in response.body


@pytest.mark.parametrize("version", [0, 1, 2])
@pytest.mark.parametrize("http", ["HTTP/1.1", "HTTP/2"])
def test_with_the_grant_clone_and_fetch_work_and_push_does_not(start_proxy, origin, url, tmp_path, version, http):
    proxy = start_proxy({"egress": GRANT | {"reads": version == 1}})
    clone, served = tmp_path / "clone", tmp_path / "served" / "repo"
    settings = ["-c", f"protocol.version={version}", "-c", f"http.version={http}"]
    through(proxy, *settings, "clone", url, clone, check=True)
    assert (clone / "hello.txt").read_text() == "hello"
    assert any(request.headers.get("content-encoding") == "gzip" for request in posts(origin))
    through(proxy, *settings, "clone", "--depth=1", "--filter=blob:none", url, tmp_path / "thin", check=True)
    through(proxy, *settings, "fetch", "--deepen=1", cwd=tmp_path / "thin", check=True)

    git("commit", "--allow-empty", "-m", "second", cwd=served, check=True)
    through(proxy, *settings, "pull", cwd=clone, check=True)
    assert git("rev-parse", "HEAD", cwd=clone).stdout == git("rev-parse", "HEAD", cwd=served).stdout

    assert "403" in through(proxy, *settings, "push", "origin", "HEAD:pushed", cwd=clone).stderr
    assert {request.path for request in posts(origin)} == {"/git/repo/git-upload-pack"}
    proxy.reload({"allowedHosts": ["ro.test"]})
    through(proxy, *settings, "push", "origin", "HEAD:pushed", cwd=clone, check=True)


def test_a_body_that_is_not_a_fetch_request_is_refused(start_proxy, origin, protocol):
    proxy = start_proxy({"egress": GRANT})
    kind = [("content-type", "application/x-git-upload-pack-request")]
    zipped = kind + [("content-encoding", "gzip")]
    path = "/repo/git-upload-pack"
    for host, target, headers, body in [
            ("ro.test", path, kind, b"stolen data"), ("ro.test", path, kind, FETCH + b"stolen data"),
            ("ro.test", path, kind, b""), ("ro.test", path, zipped, gzip.compress(b"stolen data")),
            ("ro.test", path, zipped, gzip.compress(FETCH) + b"stolen data"),
            ("ro.test", path, kind, FETCH + FETCH[:0x32] * 170_000), ("ro.test", path + "?x=1", kind, FETCH),
            ("ro.test", "/upload/.." + path, kind, FETCH), ("ro.test", path, [], FETCH),
            ("ro.test", "/repo/git-receive-pack", kind, FETCH), ("other.test", path, kind, FETCH)]:
        client = proxy.https(host, origin.port, protocol)
        assert client.post(target, body, headers).verdict == (403, "write_to_untrusted_host"), (target, body[:80])
    assert origin.connections == 0
    assert proxy.https("ro.test", origin.port, protocol).post(path, gzip.compress(FETCH), zipped).status == 200
    assert gzip.decompress(origin.requests[0].body) == FETCH


def test_h8_a_fetch_of_every_ref_passes_under_the_grant(start_proxy, url, tmp_path):
    proxy = start_proxy({"egress": GRANT})
    git("init", tmp_path / "mirror", check=True)
    through(proxy, "-c", "protocol.version=2", "fetch", url, "+*:refs/all/*", cwd=tmp_path / "mirror", check=True)
    assert git("for-each-ref", "refs/all", cwd=tmp_path / "mirror").stdout.count("\n") > 40


def test_s4_narrowing_to_the_grant_cuts_a_request_whose_body_was_never_checked(start_proxy, origin, protocol):
    @origin.route("/slow")
    async def slow(request):
        await request.read()
        await request.head(200)
        await asyncio.sleep(60)

    kind = [("content-type", "application/x-git-upload-pack-request")]
    grant = {"type": "git-fetch", "hosts": ["*.rw.test"]}
    proxy = start_proxy({"allowedHosts": ["ro.test"], "egress": {"grants": [grant]}})
    unchecked, checked = (proxy.https(host, origin.port, protocol) for host in ["ro.test", "a.b.rw.test"])
    unchecked.start("POST", "/r/git-upload-pack", kind)
    wait_for(lambda: origin.requests)
    checked.start("POST", "/slow/git-upload-pack", kind)
    checked.write(FETCH)
    checked.end()
    assert checked.next_event().status == 200

    proxy.reload({"egress": {"grants": [{"type": "git-fetch", "hosts": ["ro.test", "*.rw.test"]}]}})
    with pytest.raises((Aborted, OSError)):
        unchecked.write(b"free text")
        unchecked.end()
        unchecked.response()
    assert origin.requests[0].body == b""
    assert [(record["host"], record["error"]) for record in proxy.decisions(1)] == [("ro.test", "policy_changed")]
    assert proxy.metric("requests_in_flight") == 1
