"""sudo: true."""
import os
import pty
import subprocess

import pytest

from support.basics import wait_for
from support.images import busybox_root, make_layout
from support.nimbus import NIMBUS


@pytest.fixture
def box(server, name):
    return server.create({"name": name, "sudo": True, "envVars": {"OF_NAMESPACE": "1"}})


def test_it_behaves_as_sudo_does(box):
    for script, printed in [
            ("id -un; sudo id -un; sudo -u nobody -g users sh -c 'id -un; id -gn'", "user root nobody users"),
            ("cd /tmp; sudo pwd; sudo -i pwd; sudo -D /usr pwd; sudo -s echo '$HOME'", "/tmp /root /usr /root"),
            ("export A=1 B=2; sudo C=3 sh -c 'echo $A$B$C$OF_NAMESPACE $SUDO_USER'", "31 user"),
            ("export A=1 B=2; sudo -E sh -c 'echo $A$B $HOME'; sudo --preserve-env=B printenv A B", "12 /root 2"),
            ("echo in | sudo tee /etc/new >/dev/null; cat /etc/new; sudo sh -c 'echo err >&2' 2>&1", "in err"),
            ("sudo sh -c 'exit 7'; echo $?; sudo nothing 2>&-; echo $?; sudo -nv && sudo -k && echo ok", "7 1 ok"),
            ("sudo sudo -u user id -un; sudo printf '%s|' '' 'a b' \"$(printf '\\377')\" | od -An -tx1",
             "user 7c 61 20 62 7c ff 7c"),
            ("seq 100000 | xargs sudo echo | wc -w; sudo true <&- && echo closed", "100000 closed")]:
        assert box.exec(script, check=False).stdout.split() == printed.split(), script


def test_nothing_else_gains_a_right(box, server, name):
    assert "default user" in box.exec("sudo id", "--user", "nobody", check=False).stderr
    assert box.exec("sudo install -m 4755 /usr/bin/id /tmp/id; /tmp/id -u").stdout == "1000\n"
    without = server.create({"name": name + "-without"})
    assert without.exec("sudo id", check=False).returncode == 127
    assert "sudo: true" in without.exec(["sudo", "id"], check=False).stderr
    asked = without.exec("ln -s /.nimbus/sandboxd sudo; ./sudo id", check=False)
    assert (asked.returncode, asked.stdout) == (1, "") and "sudo: true" in asked.stderr


def test_signals_reach_the_command_and_a_killed_caller_takes_it_along(box):
    script = """mkfifo up; sudo sh -c 'trap "echo caught; exit 3" TERM; echo >up; sleep 99 & wait' &
                read _ <up; kill $!; wait $!; echo $?"""
    assert box.exec(script).stdout.split() == ["caught", "3"]
    box.exec("sudo sh -c 'setsid sleep 1001 >/dev/null 2>&1 &'")
    assert box.exec("sudo sleep 1002", "--timeout", "1s", check=False).returncode != 0
    wait_for(lambda: box.exec("pgrep -af ^sleep.100").stdout.split()[1:] == ["sleep", "1001"])


def test_a_root_shell_has_a_terminal_with_job_control(box, server):
    ours, theirs = pty.openpty()
    command = [NIMBUS, "exec", box.name, "-t", "--", "sudo", "env", "PS1=ready>", "bash", "--norc"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=server.env) as process:
        seen = b""
        for wanted, typed in [(b"ready>", b"sh -c 'echo $((6*7)) >/dev/tty; exec sleep 99'\r"), (b"42", b"\x03"),
                              (b"ready>", b"exit $(($(id -u) + 5))\r")]:
            while wanted not in seen:
                seen += os.read(ours, 4096)
            assert b"job control" not in seen
            seen = seen.partition(wanted)[2]
            os.write(ours, typed)
        assert process.wait(30) == 5


def test_it_works_in_an_image_that_has_no_users(server, name, tmp_path):
    image = make_layout(server.folder / name, busybox_root(tmp_path / "root"), "--config.user", "1234")
    assert server.create({"name": name, "imageRepository": image, "sudo": True}).exec("sudo id -u").stdout == "0\n"
