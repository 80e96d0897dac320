"""git-push, repos and LFS, between the real git and a real Gitea."""
import gzip
import os
import subprocess

import pytest

from support.git_origin import git
from support.proxy import PROXY


class Clone:
    def __init__(self, proxy, gitea, name, folder):
        self.proxy, self.gitea, self.name, self.folder = proxy, gitea, name, folder
        self.url = gitea.create(name, {"first": "1"})
        self.seal = proxy.list_seal("TOKEN", gitea.token, host=gitea.HOST)
        self.environment = {
            "https_proxy": f"http://127.0.0.1:{PROXY}", "GIT_SSL_CAINFO": str(proxy.state / "ca.pem"),
            "HOME": str(folder.parent), "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "credential.helper",
            "GIT_CONFIG_VALUE_0": f"!echo username=x-access-token; echo password={self.seal}; :"}
        git("clone", "--depth=1", self.url, folder, environment=self.environment, check=True)

    def git(self, *arguments, check=True):
        result = git(*arguments, environment=self.environment, cwd=self.folder, timeout=120)
        assert not check or result.returncode == 0, result.stderr
        return result

    def commit(self, size=10, name="file"):
        (self.folder / name).write_bytes(os.urandom(size))
        self.git("add", ".")
        self.git("commit", "-m", "more")
        return self.git("rev-parse", "HEAD").stdout.strip()

    def refs(self):
        return self.gitea.refs(self.name)

    def refused(self, *arguments):
        """Gives what git printed, having checked that Gitea got no command."""
        def passed():
            return [each for each in self.proxy.records() if each.get("decision") == "allow" and (
                each.get("refs") or each.get("deletedRefs"))]

        before = self.refs(), passed()
        result = self.git(*arguments, check=False)
        assert result.returncode == 1 and "[remote rejected]" in result.stderr, result.stderr
        assert (self.refs(), passed()) == before
        return result.stderr


def policy(gitea, name, **push):
    scope = {"hosts": [gitea.HOST], "repos": [f"acme/{name}"]}
    return {"egress": {"reads": False, "requireCredential": [gitea.HOST], "grants": [
        {"type": "git-fetch", **scope},
        {"type": "git-push", **scope, "refs": ["refs/heads/agent/*", "refs/tags/rc-*"], **push}]}}


@pytest.fixture
def clone(start_proxy, gitea, name, tmp_path):
    """It is shallow."""
    return Clone(start_proxy(policy(gitea, name), with_seals=True), gitea, name, tmp_path / "clone")


@pytest.mark.parametrize("http", ["HTTP/1.1", "HTTP/2"])
@pytest.mark.parametrize("size", [10, 3 << 20], ids=["with a length", "chunked"])
def test_a_push_passes_to_its_branch_and_not_to_main(clone, http, size):
    commit = clone.commit(size)
    clone.git("config", "http.version", http)
    printed = clone.refused("push", "origin", "HEAD:main")
    assert "HEAD -> main (ref_not_permitted)" in printed and "touch only refs/heads/agent/*" in printed
    clone.git("push", "origin", "HEAD:refs/heads/agent/a/b")
    assert clone.refs()["refs/heads/agent/a/b"] == commit
    clone.proxy.stop()
    assert [(each["reason"], each["refs"]) for each in clone.proxy.records() if "refs" in each] == [
        ("ref_not_permitted", ["refs/heads/main"]), ("grant", ["refs/heads/agent/a/b"])]


@pytest.mark.parametrize("flags", [[], ["--atomic"]])
def test_one_forbidden_ref_stops_the_whole_push(clone, flags):
    clone.commit()
    for tag in ["rc-1", "v1"]:
        clone.git("tag", "-a", "-m", tag, tag)
    clone.refused("push", *flags, "origin", "HEAD:refs/heads/agent/a", "rc-1", "v1")
    clone.git("push", *flags, "origin", "HEAD:refs/heads/agent/a", "rc-1")
    assert set(clone.refs()) == {"refs/heads/main", "refs/heads/agent/a", "refs/tags/rc-1"}


def test_deleting_needs_its_own_key(clone, gitea, name):
    clone.git("fetch", "--unshallow")  # git 2.39's server crashes on a deletion from a shallow clone.
    clone.git("push", "origin", "HEAD:refs/heads/agent/a")
    assert "deletes refs/heads/agent/a" in clone.refused("push", "origin", ":agent/a")
    clone.proxy.reload(policy(gitea, name, delete=True))
    clone.refused("push", "origin", ":main")
    clone.git("push", "origin", ":agent/a")
    assert set(clone.refs()) == {"refs/heads/main"}


def test_a_signed_push_is_judged_by_its_certificate(clone, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    signed = ["-c", "gpg.format=ssh", "-c", f"user.signingKey={tmp_path / 'key'}", "push", "--signed", "-o", "ci.skip"]
    commit = clone.commit()
    clone.refused(*signed, "origin", "HEAD:main")
    clone.git(*signed, "origin", "HEAD:refs/heads/agent/a")
    assert clone.refs()["refs/heads/agent/a"] == commit


def test_push_options_pass_unless_they_merge_or_change_a_setting(clone):
    for option in ["repo.private=false", "merge_request.auto_merge"]:
        assert option.split("=")[0] in clone.refused("push", "-o", option, "origin", "HEAD:refs/heads/agent/a")
    clone.git("push", "-o", "ci.skip", "-o", "topic=x", "origin", "HEAD:refs/heads/agent/a")


def test_repos_keeps_fetches_and_pushes_from_other_repositories(clone, gitea, name):
    other = gitea.create(f"{name}-other")
    assert "not among the repos" in clone.git("fetch", other, check=False).stderr
    wider = policy(gitea, name)
    wider["egress"]["reads"] = True
    wider["egress"]["grants"][0]["repos"] = ["acme/*"]
    clone.proxy.reload(wider)
    clone.git("fetch", other)
    clone.commit(3 << 20)
    assert f"This one is for /acme/{name}-other" in clone.refused("push", other, "HEAD:refs/heads/agent/a")
    assert set(gitea.refs(f"{name}-other")) == {"refs/heads/main"}


def test_lfs_uploads_belong_to_the_push_and_downloads_to_the_fetch(clone, gitea, name, tmp_path):
    clone.git("lfs", "install", "--local")
    clone.git("lfs", "track", "*.bin")
    clone.commit(1 << 20, "model.bin")
    fetch_only = policy(gitea, name)
    del fetch_only["egress"]["grants"][1]
    clone.proxy.reload(fetch_only)
    assert clone.git("lfs", "push", "--all", "origin", check=False).returncode != 0
    assert not any(gitea.folder.glob("data/lfs/*/*/*"))

    clone.proxy.reload(policy(gitea, name))
    clone.git("push", "origin", "HEAD:refs/heads/agent/a")
    clone.proxy.reload(fetch_only)
    content, clone.folder = (clone.folder / "model.bin").read_bytes(), tmp_path / "second"
    git("clone", "-b", "agent/a", clone.url, clone.folder, environment=clone.environment, check=True)
    clone.git("lfs", "install", "--local")
    clone.git("lfs", "pull")
    assert (clone.folder / "model.bin").read_bytes() == content
    assert gitea.token not in clone.proxy.audit_file.read_text()


def test_a_compressed_push_is_judged_by_what_it_holds(clone, gitea, name):
    """git itself compresses only fetches."""
    commit = clone.commit()
    pack = subprocess.check_output(["git", "pack-objects", "--revs", "--stdout"], input=b"HEAD\n^HEAD~\n",
                                   cwd=clone.folder)
    headers = [("content-type", "application/x-git-receive-pack-request"), ("content-encoding", "gzip"),
               ("authorization", f"Bearer {clone.seal}")]
    for ref, reason in [("refs/heads/other", "ref_not_permitted"), ("refs/heads/agent/a", None)]:
        command = f"{'0' * 40} {commit} {ref}\0 report-status".encode()
        body = gzip.compress(b"%04x%s0000%s" % (len(command) + 4, command, pack))
        response = clone.proxy.https(gitea.HOST, 443).post(f"/acme/{name}.git/git-receive-pack", body, headers)
        assert response.reason == reason and clone.refs().get(ref) == (None if reason else commit)
