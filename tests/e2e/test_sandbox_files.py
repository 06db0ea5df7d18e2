"""Files in a live sandbox, through /v1/sandboxes."""

import contextlib
import copy
import gzip
import hashlib
import http.client
import io
import json
import random
import socket
import struct
import subprocess
import tarfile
import urllib.parse

import pytest

from harness.archives import link_to, tar_of
from harness.waiting import wait_until

MIB = 1 << 20
HOME = "/home/user"


def news_in(response):
    """A watch's lines without its keep-alives, of which a few mean that nothing more will come."""
    quiet = 0
    for line in map(json.loads, response):
        quiet += not line
        assert quiet < 6, "the watch has fallen silent"
        if line:
            yield line


class Files:
    def __init__(self, sandbox):
        self.api, self.path, self.sh = sandbox.api, sandbox.path, sandbox.sh

    def url(self, route, path, **query):
        return f"{self.path}/{route}?{urllib.parse.urlencode({'path': path, **query})}"

    def ask(self, method, route, path, body=None, headers=None, **query):
        return self.api.request(method, self.url(route, path, **query), body, headers)

    def put(self, path, body, headers=None, **query):
        return self.ask("PUT", "files", path, body, headers, **query)

    def get(self, path, headers=None, **query):
        return self.ask("GET", "files", path, None, headers, **query)

    def write(self, path, body, **query):
        return self.put(path, body, **query).expect(200).json()

    def read(self, path, **query):
        return self.get(path, **query).expect(200).body

    def stat(self, path):
        return self.ask("GET", "entries", path, depth=0).expect(200).json()["entry"]

    def entries(self, path, **query):
        return self.ask("GET", "entries", path, **query).expect(200).json()["entries"]

    def names(self, path, **query):
        return [entry["name"] for entry in self.entries(path, **query)]

    def archive(self, path):
        body = self.ask("GET", "archive", path).expect(200).body
        return tarfile.open(fileobj=io.BytesIO(body))

    @contextlib.contextmanager
    def watch(self, path, **query):
        with self.api.stream("GET", self.url("watch", path, **query)) as response:
            assert response.status == 200, response.read()
            lines = news_in(response)
            assert next(lines)["watching"]["type"] == "folder"
            yield lines

    def begin_upload(self, path, size):
        """A connection on which the body is still to be sent."""
        address = urllib.parse.urlsplit(self.api.url)
        connection = socket.create_connection((address.hostname, address.port), timeout=120)
        connection.sendall(
            f"PUT {self.url('files', path)} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.api.key}\r\nContent-Length: {size}\r\n\r\n".encode()
        )
        return connection


@pytest.fixture
def files(sandbox):
    return Files(sandbox)


def changes_until(lines, last_name):
    """What a watch tells before its first word of that name."""
    changes = []
    for line in lines:
        if line["name"] == last_name:
            return changes
        changes.append((line["change"], line["name"]))
    raise AssertionError(f"the watch ended after {changes}")


def zstd(data):
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


def test_a_file_is_written_with_its_folders_and_read_back(files):
    entry = files.write("a/b/note.txt", b"hello")
    assert entry | {"modified_at": None} == {
        "name": "note.txt",
        "path": f"{HOME}/a/b/note.txt",
        "type": "file",
        "size": 5,
        "mode": "0644",
        "owner": "user",
        "group": "user",
        "modified_at": None,
        "target": None,
    }
    assert files.sh("cat a/b/note.txt") == "hello"
    for path in ("~/a/b/note.txt", f"{HOME}//a/./x/../b/note.txt"):
        assert files.read(path) == b"hello"
    assert files.stat("~/a/b/note.txt") == entry


def test_relative_paths_start_at_the_workdir_or_the_users_home(make_sandbox):
    assert Files(make_sandbox(workdir="/tmp")).write("x", b"")["path"] == "/tmp/x"
    assert Files(make_sandbox(workdir="/tmp/new")).write("x", b"")["path"] == "/tmp/new/x"
    entry = Files(make_sandbox()).write("x", b"", user="root")
    assert (entry["path"], entry["owner"]) == ("/root/x", "root")


def test_every_size_arrives_whole(files):
    for size in (0, 1, 32 * 1024, 64 * 1024, 256 * 1024 - 1, 256 * 1024, 256 * 1024 + 1, 3 * MIB):
        data = random.Random(size).randbytes(size)
        assert files.write("f", data)["size"] == size
        reply = files.get("f").expect(200)
        assert (reply.body, reply.headers["Content-Length"]) == (data, str(size))


def test_a_file_larger_than_all_the_sandboxs_memory_streams_both_ways(make_sandbox):
    files = Files(make_sandbox(limits={"memory": "32MiB"}))
    block = random.Random(1).randbytes(MIB)
    sent, received = hashlib.sha256(), hashlib.sha256()

    def blocks():
        for number in range(400):
            sent.update(numbered := number.to_bytes(4, "big") + block)
            yield numbered

    assert files.write("big", blocks())["size"] == 400 * (MIB + 4)
    with files.api.stream("GET", files.url("files", "big")) as response:
        while chunk := response.read(MIB):
            received.update(chunk)
    assert received.digest() == sent.digest()


def test_a_download_that_is_not_read_holds_up_no_other(files):
    files.sh("truncate -s 900M big")
    with files.api.stream("GET", files.url("files", "big")) as stalled:
        assert stalled.status == 200
        files.write("small", b"x")
        assert files.read("small") == b"x"


def test_a_file_that_shrinks_does_not_pass_for_whole(files):
    files.sh("truncate -s 900M big")
    with files.api.stream("GET", files.url("files", "big")) as response:
        files.sh("truncate -s 0 big")
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_ranges(files):
    data = random.Random(2).randbytes(MIB)
    files.write("f", data)
    for header, part in {"5-9": data[5:10], "-3": data[-3:], "100000-": data[100000:]}.items():
        assert files.get("f", {"Range": f"bytes={header}"}).expect(206).body == part
    beyond = files.get("f", {"Range": f"bytes={MIB}-"})
    assert beyond.error(416)["code"] == "bad_range"
    assert beyond.headers["Content-Range"] == f"bytes */{MIB}"

    head = files.ask("HEAD", "files", "f").expect(200)
    assert head.headers["Content-Length"] == str(MIB)
    resuming = {"Range": "bytes=1-", "If-Range": head.headers["ETag"]}
    assert files.get("f", resuming).expect(206).body == data[1:]
    files.write("f", b"new")
    assert files.get("f", resuming).expect(200).body == b"new"


def test_a_page_cannot_act_as_the_api(files):
    files.write("page.html", b"<script>1</script>")
    headers = files.get("page.html").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_file_that_states_no_size_is_read_to_its_end(files):
    assert b"overlay" in files.read("/proc/mounts")


def test_a_write_keeps_what_a_shells_redirection_keeps(files):
    files.sh(
        "echo old | tee script target twin >/dev/null; chmod 750 script; ln twin twin2;"
        "ln -s target link; ln -s made/later dangling"
    )
    assert files.write("script", b"new")["mode"] == "0750"
    assert files.write("script", b"new", mode="600")["mode"] == "0600"
    assert files.write("script", b"new", user="root", mode="644")["path"] == "/root/script"
    assert files.write(f"{HOME}/script", b"by root", user="root")["owner"] == "user"
    for name in ("link", "dangling", "twin"):
        files.write(name, name.encode())
    assert files.sh("cat target made/later twin2; readlink link") == "linkdanglingtwintarget\n"


def test_a_write_keeps_an_acl(files):
    """The user 1234 may write it, and its group may not."""
    rights = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *right) for right in rights)
    where = "'f', 'system.posix_acl_access'"
    files.write("f", b"old")
    files.sh(["python3", "-c", f"import os; os.setxattr({where}, {acl!r})"])
    files.write("f", b"new")
    kept = files.sh(["python3", "-c", f"import os; print(os.getxattr({where}).hex())"])
    assert (bytes.fromhex(kept), files.read("f")) == (acl, b"new")


def test_a_writable_file_in_a_closed_folder_is_written(files):
    files.write("/etc/shared", b"a long old text", user="root", mode="666")
    assert files.write("/etc/shared", b"new")["owner"] == "root"
    assert files.read("/etc/shared") == b"new"


def test_the_users_permissions_hold(files):
    files.write("mine", b"old", mode="444")
    for reply in (
        files.put("/etc/passwd", b"x"),
        files.put("/etc/new", b"x"),
        files.put("mine", b"x"),
        files.get("/etc/shadow"),
        files.ask("DELETE", "files", "/etc/passwd"),
    ):
        assert "Permission denied" in reply.error(403)["message"]
    assert files.read("/etc/shadow", user="root").startswith(b"root:")


def test_an_upload_that_is_cut_off_changes_nothing(files):
    files.write("d/f", b"old")

    def used_mib():
        return int(files.sh("df -m --output=used . | tail -1"))

    before = used_mib()
    with files.begin_upload("d/f", 64 * MIB) as connection:
        connection.sendall(bytes(32 * MIB))
        wait_until(lambda: used_mib() > before + 16, "the upload to reach the disk")
        assert files.read("d/f") == b"old"
    wait_until(lambda: used_mib() < before + 4, "the draft to go")
    assert (files.names("d"), files.read("d/f")) == (["f"], b"old")


def test_a_full_disk_is_told_apart_and_destroys_nothing(make_sandbox):
    files = Files(make_sandbox(limits={"disk": "64MiB"}))
    files.write("d/f", b"old")
    error = files.put("d/f", (bytes(MIB) for _ in range(80))).error(507)
    assert error["code"] == "disk_full"
    assert "limits.disk" in error["message"]
    assert (files.names("d"), files.read("d/f")) == (["f"], b"old")
    assert files.write("d/g", bytes(16 * MIB))["size"] == 16 * MIB


def test_uploads_cannot_fill_the_memory_of_init(make_sandbox):
    files = Files(make_sandbox(limits={"memory": "32MiB"}))
    files.put("/dev/f", b"x", user="root").error(403)
    files.put("/dev/shm/f", bytes(20 * MIB)).error(507)


def test_a_gzipped_body_is_unpacked_and_checked(files):
    data = random.Random(3).randbytes(MIB) + bytes(20 * MIB)
    packed, gzipped = gzip.compress(data), {"Content-Encoding": "gzip"}
    files.put("f", packed, gzipped).expect(200)
    assert "cut short" in files.put("f", packed[:-1], gzipped).error(400)["message"]
    assert "gzip" in files.put("f", packed[:-8] + bytes(8), gzipped).error(400)["message"]
    assert "gzip" in files.put("f", b"x", {"Content-Encoding": "br"}).error(400)["message"]
    assert files.read("f") == data


def test_pipes_devices_and_loops_hang_nothing(files):
    files.sh("mkdir d; mkfifo d/pipe; ln -s loop d/loop; ln -s . d/here; touch d/plain")
    for path in ("d/pipe", "/dev/zero"):
        assert "not a regular file" in files.get(path).error(400)["message"]
        assert "not a regular file" in files.put(path, b"x").error(400)["message"]
    assert "is a folder" in files.get("d").error(400)["message"]
    assert "symbolic links" in files.get("d/loop").error(400)["message"]
    assert "symbolic links" in files.put("d/loop", b"x").error(400)["message"]
    listed = {each["name"]: (each["type"], each["target"]) for each in files.entries("d", depth=9)}
    assert listed == {
        "here": ("link", "."),
        "loop": ("link", "loop"),
        "pipe": ("other", None),
        "plain": ("file", None),
    }
    assert files.archive("d").getnames() == ["here", "loop", "plain"]


def test_any_bytes_can_be_a_name(files):
    odd = b'd/caf\xe9\n "x\\'
    assert files.write(odd, b"odd")["name"] == 'caf\ufffd\n "x\\'
    [entry] = files.entries("d")
    reply = files.api.get(f"{files.path}/files?path={entry['escaped_path']}")
    assert reply.expect(200).body == b"odd"
    files.ask("PUT", "archive", "copy", files.ask("GET", "archive", "d").body).expect(200)
    assert files.read(b"copy" + odd[1:]) == b"odd"


def test_a_listing_is_in_order_and_to_a_depth(files):
    files.sh("mkdir -p d/b/deep d/shut; touch d/c d/a d/b/x d/b/deep/y d/shut/z; chmod 0 d/shut")
    assert files.names("d") == ["a", "b", "c", "shut"]
    assert files.names("d", depth=2) == ["a", "b", "deep", "x", "c", "shut"]
    assert files.entries("d", depth=3)[3]["path"] == f"{HOME}/d/b/deep/y"
    assert files.entries("d", depth=0) == []
    assert "/etc" in [entry["path"] for entry in files.entries("/")]
    assert "not a folder" in files.ask("GET", "entries", "d/a").error(400)["message"]
    files.ask("GET", "entries", "d/shut").error(403)


def test_a_long_listing_is_whole(files):
    files.sh("mkdir d; cd d; seq -w 5000 | xargs touch")
    assert files.names("d") == [f"{number:04}" for number in range(1, 5001)]


def test_folders_are_made_once(files):
    assert files.ask("POST", "folders", "a/b").expect(201).json()["mode"] == "0755"
    files.ask("POST", "folders", "a/b").error(409)
    files.write("f", b"")
    assert "not a folder" in files.ask("POST", "folders", "f").error(400)["message"]


def test_a_move_replaces_a_file_but_no_full_folder(files):
    files.sh("echo 1 >one; echo 2 >two; mkdir -p a/x b/y")
    assert files.ask("POST", "move", "one", to="two").expect(200).json()["name"] == "two"
    files.ask("POST", "move", "two", to="new/place").expect(200)
    files.ask("POST", "move", "a", to="a").expect(200)
    files.ask("POST", "move", "a", to="b").error(409)
    files.ask("POST", "move", "one", to="never/made").error(404)
    assert "into itself" in files.ask("POST", "move", "a", to="a/x/z").error(400)["message"]
    assert files.sh("cat new/place; ls . a b") == "1\n.:\na\nb\nnew\n\na:\nx\n\nb:\ny\n"


def test_a_folder_of_the_template_moves_with_all_that_it_holds(files):
    def contents(folder):
        listing = (
            "find . -printf '%p %y %m %U %l\\n' | sort; find . -type f | sort | xargs cat | cksum"
        )
        return files.sh(f"cd {folder} && ({listing})", user="root")

    before = contents("/etc/apt")
    files.ask("POST", "move", "/etc/apt", to="/etc/pam.d", user="root").error(409)
    files.ask("POST", "move", "/etc/apt", to="/opt/moved", user="root").expect(200)
    files.ask("GET", "entries", "/etc/apt").error(404)
    assert contents("/opt/moved") == before


def test_a_folder_moves_to_another_file_system(files):
    files.sh("mkdir -p d/e; echo hi >d/e/f; chmod 700 d/e/f; ln -s e/f d/link")
    files.ask("POST", "move", "d", to="/dev/shm/d").expect(200)
    assert files.sh("ls; cd /dev/shm/d; cat link; stat -c %a e e/f") == "hi\n755\n700\n"


def test_removal_goes_to_any_depth_and_follows_no_link(files):
    files.write("kept/f", b"")
    deepen = "import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')"
    files.sh(f'mkdir d; cd d; ln -s ../kept link; mkfifo pipe; python3 -c "{deepen}"')
    assert files.ask("DELETE", "files", "d").expect(200).json()["type"] == "folder"
    assert files.sh("find * | sort") == "kept\nkept/f\n"
    files.ask("DELETE", "files", "d").error(404)
    assert "root folder" in files.ask("DELETE", "files", "/tmp/..").error(400)["message"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd])
def test_a_folder_goes_in_and_comes_out(files, compress):
    large = random.Random(4).randbytes(5 * MIB)
    long_name = "/".join(["long" * 20] * 5)
    archive = tar_of(
        {
            "./": b"",
            "empty/": {"mode": 0o750},
            "bin/tool": {"data": b"#!/bin/sh\n", "mode": 0o4755, "mtime": 1_000_000_000},
            "large": large,
            long_name: b"",
            "soft": link_to("bin/tool"),
            "hard": link_to("large", tarfile.LNKTYPE),
            "pipe": {"type": tarfile.FIFOTYPE},
        },
        {f"many/{number}": b"x" * number for number in range(600)},
    )
    files.write("d/kept", b"kept")
    for _ in range(2):
        assert files.ask("PUT", "archive", "d", compress(archive)).expect(200).json()["name"] == "d"
    assert files.sh("stat -c %h d/hard") == "2\n"

    back = files.archive("d")
    members = {member.name: member for member in back}
    assert (members["bin/tool"].mode, members["bin/tool"].mtime) == (0o755, 1_000_000_000)
    assert (members["empty"].isdir(), members["empty"].mode) == (True, 0o750)
    assert members["soft"].linkname == "bin/tool"
    assert "pipe" not in members
    contents = {
        name: back.extractfile(each).read() for name, each in members.items() if each.isreg()
    }
    assert contents == {
        "bin/tool": b"#!/bin/sh\n",
        "hard": large,
        "kept": b"kept",
        "large": large,
        long_name: b"",
        **{f"many/{number}": b"x" * number for number in range(600)},
    }


def test_an_archive_writes_nothing_outside_its_folder(files):
    files.write("outside/secret", b"old")
    for members in (
        {"../outside/secret": b"new"},
        {"out": link_to("../outside"), "out/secret": b"new"},
        {"abs": link_to(f"{HOME}/outside"), "abs/made/secret": b"new"},
        {"out": link_to("../outside"), "hard": link_to("out/secret", tarfile.LNKTYPE)},
    ):
        assert "out of" in files.ask("PUT", "archive", "d", tar_of(members)).error(400)["message"]
    replacing = tar_of({"link": link_to("../outside/secret")}, {"link": b"new"})
    files.ask("PUT", "archive", "d", replacing).expect(200)
    assert files.sh("ls outside; cat outside/secret d/link") == "secret\noldnew"


def test_a_damaged_archive_leaves_no_half_of_a_file(files):
    files.write("d/second", b"old")
    archive = tar_of({"first": b"1", "second": bytes(4 * MIB)})
    for body in (b"", b"not a tar" * 100, archive[: 3 * MIB]):
        assert "tar" in files.ask("PUT", "archive", "d", body).error(400)["message"]
    assert (files.names("d"), files.read("d/second")) == (["first", "second"], b"old")


def test_a_folder_that_cannot_all_be_read_is_no_archive(files):
    files.sh("mkdir d; touch d/shut; chmod 0 d/shut")
    assert "d/shut" in files.ask("GET", "archive", "d").error(403)["message"]


def test_a_watch_tells_each_kind_of_change(files):
    files.sh("mkdir -p d/below")
    with files.watch("d") as lines:
        files.sh("cd d; echo >a; chmod 600 a; mv a b; rm b; echo >below/unseen")
        files.write("d/up", b"1")
        files.write("d/up", b"2")
        files.sh("mkdir d/last")
        assert changes_until(lines, "last") == [
            ("created", "a"),
            ("written", "a"),
            ("attributes", "a"),
            ("renamed", "a"),
            ("created", "b"),
            ("removed", "b"),
            ("created", "up"),
            ("attributes", "up"),
            ("written", "up"),
            ("written", "up"),
        ]


def test_a_recursive_watch_follows_folders_as_they_come_and_go(files):
    files.sh("mkdir -p d/old/in ready/made; echo >ready/made/f")
    with files.watch("d", recursive="true") as lines:
        files.sh("mkdir -p d/a/b/c; echo >d/a/b/c/f; mv ready d; mv d/old gone; mkdir d/first")
        changes = changes_until(lines, "first")
        assert {("created", "a/b/c/f"), ("created", "ready/made/f")} <= set(changes)
        files.sh("mv d/a d/z; mkdir d/second")
        changes_until(lines, "second")
        files.sh("mkdir gone/in/unseen; rm d/z/b/c/f; mkdir d/third")
        assert changes_until(lines, "third") == [("removed", "z/b/c/f")]


def test_a_watch_that_is_not_read_says_what_it_lost(files):
    files.sh("mkdir d")
    churn = (
        "import os\nnames = ['d/' + letter * 250 for letter in 'ab']\n"
        "fds = [os.open(name, os.O_CREAT | os.O_WRONLY) for name in names]\n"
        "for i in range(200000): os.pwrite(fds[i % 2], b'x', 0)"
    )
    with files.watch("d") as lines:
        files.sh(f'python3 -c "{churn}"')
        assert any(line["change"] == "lost" for line in lines)


def test_a_watch_ends_with_its_folder_or_its_sandbox(sandbox, files):
    files.sh("mkdir d")
    with files.watch("d") as lines:
        files.sh("rmdir d")
        assert [(line["change"], line["name"]) for line in lines] == [("removed", ".")]
    with files.watch("~") as lines:
        sandbox.kill()
        assert [line["error"]["code"] for line in lines] == ["conflict"]
    files.get("x").error(409)


def test_a_dispatcher_stops_cleanly_amid_transfers(fleet, files):
    files.sh("mkdir d; truncate -s 900M big")
    far = copy.copy(files)
    with contextlib.ExitStack() as clients, fleet.another_dispatcher() as far.api:
        clients.enter_context(far.begin_upload("d/f", 2 * MIB)).sendall(bytes(MIB))
        clients.enter_context(far.watch("d"))
        download = clients.enter_context(far.api.stream("GET", far.url("archive", "~")))
        assert download.status == 200
    assert "f" not in files.names("d")


def test_files_are_served_while_the_workload_has_used_up_its_processes(make_sandbox):
    sandbox = make_sandbox(limits={"processes": 8})
    files = Files(sandbox)
    hog = (
        "import os, time\ntry:\n  while os.fork(): pass\n"
        "except OSError: open('full', 'w')\ntime.sleep(600)"
    )
    sandbox.call("POST", "/commands", {"command": ["python3", "-c", hog]})
    wait_until(lambda: "full" in files.names("~"), "the processes to run out")
    assert files.write("f", b"x")["size"] == 1


def test_bad_requests_name_their_cause(files, api):
    assert files.get("").error(400)["field"] == "path"
    assert files.ask("DELETE", "files", "").error(400)["field"] == "path"
    assert files.ask("POST", "move", "a").error(400)["field"] == "to"
    assert files.put("f", b"", mode="rwx").error(400)["field"] == "mode"
    assert files.ask("GET", "entries", "~", depth=-1).error(400)["field"] == "depth"
    assert "4095" in files.get("x" * 5000).error(400)["message"]
    assert "nobody-here" in files.get("f", user="nobody-here").error(400)["message"]
    assert f"{HOME}/missing" in files.get("missing").error(404)["message"]
    files.ask("GET", "watch", "missing").error(404)
    api.get("/v1/sandboxes/nosuchsandbox/files?path=f").error(404)
    api.with_new_key("read").get(files.url("files", "/etc/passwd")).error(403)
