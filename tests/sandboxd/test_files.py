import gzip
import json
import os

import pytest

from support.basics import SANITIZED, wait_for
from support.sandboxd import MIB, Refusal, frame

FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def form(files):
    parts = [f'--edge\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'.encode()
             + content + b"\r\n" for name, content in files.items()]
    return b"".join(parts) + b"--edge--\r\n"


def names(box, folder="/workspace"):
    return sorted(os.listdir(box.path(folder)))


def test_a_large_file_goes_in_and_out_in_flat_memory(box):
    block, before = os.urandom(MIB), box.memory()
    answer = box.http("POST", "/files", (block for _ in range(64)), path="a/b/data")
    assert json.loads(answer) == [{"name": "data", "type": "file", "path": "/workspace/a/b/data"}]
    assert box.http("GET", "/files", path="/workspace/a/b/data") == block * 64
    assert box.path("/workspace/a").stat().st_uid == box.path("/workspace/a/b/data").stat().st_uid == 1000
    assert SANITIZED or box.memory() - before < 4 * MIB


def test_multipart_and_gzip_uploads(box):
    files = {"src/é.txt": b"\r\n--edg\r\n", "empty": b"", "/tmp/third": os.urandom(MIB)}
    assert len(json.loads(box.http("POST", "/files", form(files), FORM))) == 3
    assert {name: box.http("GET", "/files", path=name) for name in files} == files
    two_members = gzip.compress(b"a" * MIB) + gzip.compress(b"b")
    box.http("POST", "/files", two_members, {"Content-Encoding": "gzip"}, path="z")
    assert box.path("/workspace/z").read_bytes() == b"a" * MIB + b"b"


def test_r15_other_calls_are_answered_while_a_small_gzip_upload_becomes_a_large_file(box):
    size = 128 * MIB
    body = gzip.compress(bytes(MIB)) * 128
    sizes = set()
    with box.send_head("POST", "/files?path=big", "Content-Encoding: gzip", f"Content-Length: {len(body)}") as upload:
        upload.sendall(body)
        while not box.path("/workspace/big").exists():
            sizes |= {int(entry.get("size", 0)) for entry in box.files("ListDir", path=".").get("entries", [])}
        assert upload.recv(12) == b"HTTP/1.1 200"
    assert box.path("/workspace/big").stat().st_size == size
    assert len(sizes - {0, size}) >= 3


def test_overwriting_keeps_mode_owner_and_links(box):
    box.output("echo old > script; chmod 750 script; ln -s script link")
    box.http("POST", "/files", b"new", path="link", username="root")
    script = box.path("/workspace/script")
    assert (script.read_text(), script.stat().st_mode & 0o777, script.stat().st_uid) == ("new", 0o750, 1000)
    assert box.path("/workspace/link").is_symlink()


def test_an_upload_cut_halfway_leaves_the_old_file(box):
    box.output("echo old > file")
    with box.send_head("POST", "/files?path=file", "Content-Length: 1000000") as connection:
        connection.sendall(b"x" * 500000)
        wait_for(lambda: len(names(box)) == 2)
    wait_for(lambda: names(box) == ["file"])
    assert box.path("/workspace/file").read_text() == "old\n"


@pytest.mark.parametrize("body, headers, words", [
    (form({"file": b"new", "other": b"new"})[:-10], FORM, "closing boundary"),
    (form({"file": b"new", "/etc/passwd": b"new"}), FORM, "Permission denied"),
    (b"--edge\r\n" + b"x" * 20000, FORM, "16 KiB"),
    (b"x", {"Content-Type": "multipart/form-data"}, "boundary"),
    (gzip.compress(form({"file": b"new"}))[:-4], {**FORM, "Content-Encoding": "gzip"}, "cut short"),
    (b"x", {**FORM, "Content-Encoding": "br"}, "Content-Encoding"),
    (b"x", {}, "parameter path"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_upload_changes_nothing(box, body, headers, words):
    box.output("echo old > file")
    with pytest.raises(Refusal, match=words):
        box.http("POST", "/files", body, headers)
    wait_for(lambda: names(box) == ["file"])
    assert box.path("/workspace/file").read_text() == "old\n"


def test_a_full_disk_is_507_and_leaves_the_old_file(box):
    box.output("head -c 7900000 /dev/zero > /dev/shm/fill")
    box.http("POST", "/files", b"old", path="/dev/shm/file")
    with pytest.raises(Refusal, match="507.*No space left"):
        box.http("POST", "/files", b"x" * MIB, path="/dev/shm/file")
    assert box.output("ls -A /dev/shm; cat /dev/shm/file") == "file\nfill\nold"


@pytest.mark.parametrize("operation", [
    lambda box, user: box.http("GET", "/files", path="/private/key", user=user),
    lambda box, user: box.http("GET", "/files", path="link", user=user),
    lambda box, user: box.http("POST", "/files", b"x", path="/private/new", user=user),
    lambda box, user: box.http("POST", "/files", b"x", path="roots", user=user),
    lambda box, user: box.files("Stat", user, path="/private/key"),
    lambda box, user: box.files("ListDir", user, path="/private"),
    lambda box, user: box.files("MakeDir", user, path="/private/a/b"),
    lambda box, user: box.files("Move", user, source="/etc/group", destination="group"),
    lambda box, user: box.files("Remove", user, path="/private"),
    lambda box, user: box.files("CreateWatcher", user, path="/private"),
    lambda box, user: box.http("GET", "/workspace", path="/private", user=user),
])
def test_file_calls_have_the_rights_of_their_user(box, operation):
    box.output("mkdir -m 700 /private; echo k > /private/key; ln -s /private/key link; touch roots",
               user="root")
    with pytest.raises(Refusal, match="403.*Permission denied"):
        operation(box, None)
    operation(box, "root")


def test_a_users_groups_count(box):
    box.output("echo shared > /tmp/file; chown 0:50 /tmp/file; chmod 640 /tmp/file", user="root")
    assert box.http("GET", "/files", path="/tmp/file") == b"shared\n"
    with pytest.raises(Refusal, match="403"):
        box.http("GET", "/files", path="/tmp/file", username="1001")


@pytest.mark.parametrize("path, status", [("missing", 404), (".", 400), ("fifo", 400), ("/dev/zero", 400),
                                          ("a\0b", 400)])
def test_only_regular_files_are_read(box, path, status):
    box.output("mkfifo fifo")
    with pytest.raises(Refusal) as refusal:
        box.http("GET", "/files", path=path)
    assert refusal.value.status == status
    assert b"MemTotal" in box.http("GET", "/files", path="/proc/meminfo")


def test_stat_list_move_and_remove(box):
    assert box.files("MakeDir", path="a/b")["entry"]["type"] == "FILE_TYPE_DIRECTORY"
    with pytest.raises(Refusal, match="already_exists"):
        box.files("MakeDir", path="a/b")
    box.output("printf abc > a/b/f; chmod 640 a/b/f; touch -d 2020-01-02T03:04:05Z a/b/f; ln -s a link")
    assert box.files("Stat", path="./a//b/f")["entry"] == {
        "name": "f", "type": "FILE_TYPE_FILE", "path": "/workspace/a/b/f", "size": "3", "mode": 0o640,
        "permissions": "-rw-r-----", "owner": "user", "group": "user",
        "modifiedTime": "2020-01-02T03:04:05.000Z"}
    assert box.files("Stat", path="link")["entry"]["symlinkTarget"] == "a"

    def listing(depth):
        return [entry["name"] for entry in box.files("ListDir", path="/workspace", depth=depth)["entries"]]

    assert [" ".join(listing(depth)) for depth in (1, 2, 9)] == ["a link", "a b link", "a b f link"]
    assert box.files("Move", source="a/b", destination="c/d")["entry"]["path"] == "/workspace/c/d"
    with pytest.raises(Refusal, match="must not be empty"):
        box.files("Remove")
    for path in ["link", "c", "never-there"]:
        box.files("Remove", path=path)
    assert names(box) == ["a"]
    with pytest.raises(Refusal, match="not_found"):
        box.files("Stat", path="c")


def test_a_recursive_watch_follows_new_and_moved_folders(box):
    watch = box.stream("/filesystem.Filesystem/WatchDir", frame({"path": ".", "recursive": True}))
    assert watch.next() == {"start": {}}

    def await_event(kind, name):
        while (event := watch.next()["filesystem"]) != {"type": "EVENT_TYPE_" + kind, "name": name}:
            assert "nimbus" not in event["name"]

    box.output("mkdir -p a/b; touch a/b/f")
    await_event("CREATE", "a/b/f")
    box.http("POST", "/files", b"x", path="a/b/upload")
    await_event("WRITE", "a/b/upload")
    box.output("mv a c")
    await_event("RENAME", "a")
    await_event("CREATE", "c/b")
    for script, kind in [("echo x > c/b/f", "WRITE"), ("chmod 600 c/b/f", "CHMOD"), ("rm c/b/f", "REMOVE")]:
        box.output(script)
        await_event(kind, "c/b/f")


def test_a_polled_watch_tells_when_it_has_lost_events(box):
    box.output("mkdir deeper")
    watcher = box.files("CreateWatcher", path=".")
    box.output("touch deeper/unseen; mkdir seen")
    assert wait_for(lambda: box.files("GetWatcherEvents", **watcher)["events"]) == [
        {"name": "seen", "type": "EVENT_TYPE_CREATE"}]
    box.output("for i in {1..9000}; do echo >> a; echo >> b; done")
    with pytest.raises(Refusal, match="some were lost"):
        wait_for(lambda: not box.files("GetWatcherEvents", **watcher))
    box.files("RemoveWatcher", **watcher)
    with pytest.raises(Refusal, match="not_found"):
        box.files("GetWatcherEvents", **watcher)


def test_writing_to_a_link_makes_its_missing_target(box):
    box.output("mkdir a; ln -s ../second a/first; ln -s made/file second")
    box.http("POST", "/files", b"new", path="a/first")
    assert box.output("cat made/file; readlink a/first second") == "new../second\nmade/file\n"


def test_nothing_is_found_below_a_file(box):
    box.output("touch file")
    with pytest.raises(Refusal, match="not_found"):
        box.files("Stat", path="file/below")


def test_a_tree_moves_to_another_file_system(box):
    describe = "find . -printf '%p %y %m %u %T@ %l\\n' | sort; cat sub/run"
    box.output("mkdir -p tree/sub; cd tree; echo hi > sub/run; chmod 750 sub/run; ln -s no link; mkfifo fifo")
    before = box.output(describe, cwd="tree")
    moved = box.files("Move", "root", source="tree", destination="/dev/shm/tree")
    assert moved["entry"]["path"] == "/dev/shm/tree"
    assert (names(box), box.output(describe, cwd="/dev/shm/tree")) == ([], before)
    box.files("Move", source="/dev/shm/tree/sub/run", destination="run")
    assert box.output("cat run; ls /dev/shm/tree/sub") == "hi\n"


@pytest.mark.parametrize("source, words", [("large", "No space left"), ("/etc/group", "Permission denied")])
def test_a_move_to_another_file_system_that_fails_changes_nothing(box, source, words):
    box.output("mkdir large; head -c 9M /dev/zero > large/file")
    with pytest.raises(Refusal, match=words):
        box.files("Move", source=source, destination="/dev/shm/moved")
    assert box.output("ls -A /dev/shm; wc -c < large/file") == f"{9 * MIB}\n"
