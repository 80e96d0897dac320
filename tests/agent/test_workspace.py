"""nimbus run --workspace DIR --patch OUT."""
import os
import pty
import subprocess

import pytest

from support.git_origin import git, make_repository
from support.nimbus import NIMBUS
from support.registries import write_tree


def state_of(folder):
    return {path: (info.st_mtime_ns, info.st_ctime_ns) for path in [folder, *folder.rglob("*")]
            for info in [path.lstat()]}


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "app"
    make_repository(folder, {".gitignore": ".env\nbuild/\n", "kept": "1\n", "gone": "2\n", "dos": "a\r\n",
                             ".gitattributes": "* text=auto eol=lf\ndos -text\n"})
    git("remote", "add", "origin", "https://me:real-password@git.test/app", cwd=folder, check=True)
    return write_tree(folder, {".env": "real-secret", "kept": "1\nuncommitted\n", "untracked ü": "3\n"})


def test_the_patch_makes_the_same_changes_and_the_folder_is_only_read(host, checkout, tmp_path):
    before = state_of(checkout)
    result = host.run({}, """ls -A | tr '\\n' ' '; git log --format=%s; git status --short; grep -rl real- .
        echo more >>kept; rm gone; printf 'b\\r\\n' >>dos; chmod +x untracked*; ln -s kept link
        mkdir build new; touch build/ignored; printf '\\0\\377' >new/binary; git commit -qam committed; exit 3""",
                      "--workspace", "app", "--patch", "out.patch", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout.splitlines()) == (3, [
        ".git .gitattributes .gitignore dos gone kept untracked ü first", " M kept", '?? "untracked \\303\\274"'])
    assert state_of(checkout) == before

    git("apply", tmp_path / "out.patch", cwd=checkout, check=True)
    assert (checkout / "link").read_text() == "1\nuncommitted\nmore\n"
    assert [(checkout / name).read_bytes() for name in ["dos", "new/binary"]] == [b"a\r\nb\r\n", b"\0\377"]
    assert os.access(checkout / "untracked ü", os.X_OK)
    assert not (checkout / "gone").exists() and not (checkout / "build").exists()


def test_nothing_that_the_workload_leaves_runs_here(host, checkout, tmp_path):
    write_tree(tmp_path / "home", {".gitconfig": f"[filter \"own\"]\nclean = touch {tmp_path}/ran\n"})
    host.run({}, f"""git init -q inner; touch inner/file; echo '* filter=own' >>.gitattributes; mkfifo inner/.gitignore
        for each in . inner; do git -C $each config core.fsmonitor 'touch {tmp_path}/ran'; done""",
             "--workspace", checkout, "--patch", tmp_path / "out.patch", env={"HOME": str(tmp_path / "home")})
    changed = git("apply", "--numstat", tmp_path / "out.patch", cwd=checkout, check=True).stdout.split()[2::3]
    assert changed == [".gitattributes", "inner/file"] and not (tmp_path / "ran").exists()


def test_a_plain_folder_is_there_before_the_services_start(host, tmp_path):
    write_tree(tmp_path / "plain", {"page": "hello", ".gitignore": "secret", "secret": "x"})
    service = {"services": {"copy": {"command": ["cp", "page", "/tmp"], "restart": "never"}}}
    result = host.run(service, "cat /tmp/page; ls", "--workspace", tmp_path / "plain", "--patch", tmp_path / "out")
    assert (result.stdout, (tmp_path / "out").read_text()) == ("hellopage\n", "")


def test_it_works_with_a_terminal(host, checkout, tmp_path):
    ours, theirs = pty.openpty()
    arguments = host.run_arguments({}, "echo ready; read line; echo $line >typed", "-t", "--workspace", checkout,
                                   "--patch", tmp_path / "out.patch")
    with subprocess.Popen([NIMBUS, *arguments], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        seen = b""
        while b"ready" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"by hand\r")
        assert process.wait(60) == 0
    assert "+by hand\n" in (tmp_path / "out.patch").read_text()


def test_bad_paths_are_refused_before_the_command_runs(host, checkout, tmp_path):
    for flags, message in [(["--patch", tmp_path / "p"], "needs --workspace"), (["--workspace", "/none"], "/none"),
                           (["--workspace", checkout, "--patch", "/none/p"], "/none/p")]:
        result = host.run({}, "echo ran", *flags, check=False)
        assert (result.returncode, result.stdout) == (125, "") and message in result.stderr


def test_the_patch_of_a_subfolder_applies_there_and_leaves_out_what_git_cannot_take(host, checkout, tmp_path):
    write_tree(checkout, {"web/ui/page": "1\n"})
    result = host.run({}, "ls -A; echo 2 >>page; mkdir build git~1; touch build/ignored git~1/odd",
                      "--workspace", checkout / "web/ui", "--patch", tmp_path / "out.patch")
    assert result.stdout == "page\n" and "the patch lacks some files" in result.stderr and "git~1" in result.stderr
    git("apply", tmp_path / "out.patch", cwd=checkout / "web/ui", check=True)
    assert [(path.name, path.read_text()) for path in (checkout / "web/ui").iterdir()] == [("page", "1\n2\n")]


def test_a_hooks_variables_do_not_turn_git_on_the_callers_repository(host, checkout):
    before = state_of(checkout)
    hook = {"GIT_DIR": str(checkout / ".git"), "GIT_INDEX_FILE": str(checkout / ".git/index")}
    assert host.run({}, "git log --format=%s", "--workspace", checkout, env=hook).stdout == "first\n"
    assert state_of(checkout) == before


def test_under_sudo_the_callers_own_ignore_rules_hold(host, checkout, tmp_path):
    write_tree(tmp_path, {"home/.config/git/ignore": "untracked*\n"})
    (tmp_path / "passwd").write_text(f"root:x:0:0::/root:/bin/sh\ncaller:x:4321:4321::{tmp_path}/home:/bin/sh\n")
    script = f'mount --bind {tmp_path}/passwd /etc/passwd && SUDO_UID=4321 XDG_CONFIG_HOME= exec "$@"'
    listing = subprocess.check_output(["unshare", "--mount", "sh", "-c", script, "-", NIMBUS,
                                       *host.run_arguments({}, "ls", "--workspace", checkout)], text=True)
    assert listing.split() == ["dos", "gone", "kept"]
