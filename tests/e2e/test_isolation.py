"""What the local provider confines a workload to."""
import errno
import os
import pathlib
import socket

import pytest

from support.nimbus import processes
from support.origins import Origin


@pytest.fixture(scope="module")
def box(shared_server):
    resources = {"cpu": "250m", "memory": "128Mi", "pids": 100}
    sandbox = shared_server.create({"name": "confined", "resources": resources})
    yield sandbox
    sandbox.delete()


def as_root(box, command, **options):
    return box.exec(command, "--user", "root", **options)


def test_commands_start_as_user_in_a_writable_workspace(box):
    assert box.exec(
        "id -un; pwd; touch a ~/b /tmp/c; git --version >/dev/null").stdout == "user\n/workspace\n"
    assert box.exec("touch /etc/x", check=False).returncode != 0
    assert box.exec("cat /proc/1/comm").stdout == "sandboxd\n"


def test_root_inside_is_nobody_special_outside(box):
    inside, outside, count, *rare = map(int, as_root(box, "cat /proc/self/uid_map").stdout.split())
    assert (inside, count) == (0, 65536) and outside > 65536 and rare[1] >= 1 << 31
    [proxy] = processes("egress-proxy", box.id)
    assert os.stat(f"/proc/{proxy}").st_uid not in [0, *range(outside, outside + count)]
    status = dict(line.split(":\t") for line in as_root(box, "cat /proc/self/status").stdout.splitlines())
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    net_admin, net_raw, sys_admin = 1 << 12, 1 << 13, 1 << 21
    assert int(status["CapBnd"], 16) & (net_admin | net_raw | sys_admin) == 0


@pytest.mark.parametrize("command", [
    "unshare --user true", "mknod /tmp/null c 1 3", "touch /.nimbus/x",
    "mkdir /sys/fs/cgroup/x || mkdir /sys/fs/cgroup/memory/x", "echo 1 >/proc/sys/net/ipv4/ip_forward"])
def test_root_cannot(box, command):
    result = as_root(box, command, check=False)
    assert result.returncode not in (0, 125, 127), result.stderr


def test_socket_families_beyond_the_namespace_do_not_exist(box):
    script = 'print socket(my $s, $_, 1, 0) ? 0 : $! + 0, " " for @ARGV'
    families = [socket.AF_UNIX, socket.AF_INET, socket.AF_VSOCK, socket.AF_ALG, socket.AF_PACKET]
    result = as_root(box, ["perl", "-e", script, *(str(int(family)) for family in families)])
    assert result.stdout.split() == ["0", "0"] + [str(errno.ENOSYS)] * 3


def test_no_link_leads_out_and_loopback_is_not_the_hosts(box, untrusted):
    links = box.exec("cd /sys/class/net; ls; cat eth0/iflink nowhere/ifindex").stdout.split()
    assert links[:3] == ["eth0", "lo", "nowhere"] and links[3] == links[4]
    with Origin() as on_host:
        assert box.exec(f"curl -s http://127.0.0.1:{on_host.port}/", check=False).returncode == 7
        assert on_host.connections == 0
        assert box.exec(f"curl -s http://ro.test:{on_host.port}/").stdout == "ok"


def test_udp_does_not_leave(box):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        send = f"echo data >/dev/udp/ro.test/{listener.getsockname()[1]}"
        assert "not permitted" in as_root(box, ["bash", "-c", send], check=False).stderr
        with pytest.raises(BlockingIOError):
            listener.recv(100)


def test_limits_reach_the_kernel(box):
    headers = {"E2b-Sandbox-Id": box.id, "X-Access-Token": box.created["accessToken"]}
    metrics = box.server.request("GET", "/stats", headers=headers).json
    assert (metrics["cpuLimitMillicores"], metrics["memoryLimitBytes"], metrics["pidsLimit"]) == (
        250, 128 << 20, 100)


def test_filling_every_tmpfs_does_not_end_the_sandbox(box):
    fill = """for folder in $(awk '$3 == "tmpfs" { print $2 }' /proc/mounts); do
        head -c 200M /dev/zero >$folder/f; rm -f $folder/f; done; echo alive"""
    result = as_root(box, fill)
    assert (result.stdout, result.stderr.count("No space left")) == ("alive\n", 2)
    assert "memory" not in result.stderr


def test_sandboxes_share_an_image_and_none_of_their_writes(box):
    other = box.server.create("confined", "other")
    as_root(box, "echo mine >/etc/issue")
    assert "Debian" in other.exec("cat /etc/issue").stdout
    assert other.exec("cat /proc/self/uid_map").stdout != box.exec("cat /proc/self/uid_map").stdout
    other.delete()


def test_disk_limit_holds_and_its_device_is_freed(shared_server):
    def attached():
        files = pathlib.Path("/sys/block").glob("loop*/loop/backing_file")
        return [path for path in files if sandbox.id in path.read_text()]

    sandbox = shared_server.create({"name": "small-disk", "resources": {"disk": "32Mi"}})
    sandbox.exec("head -c 20M /dev/zero >fits")
    for path in ["more", "/tmp/more", "/var/more"]:
        result = as_root(
            sandbox, f"head -c 20M /dev/zero >{path}; code=$?; rm {path}; exit $code", check=False)
        assert result.returncode != 0 and "No space left" in result.stderr
    assert attached()
    sandbox.delete()
    assert not attached()
