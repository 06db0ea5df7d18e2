"""Files in a live sandbox, through E2B's unmodified SDK."""

import asyncio
import concurrent.futures
import datetime
import gzip
import http.client
import io
import random
import shlex
import struct
import urllib.parse

import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    SandboxException,
)

from harness.api import Api

MIB = 1 << 20
HOME = "/home/user"
CREATE, WRITE = FilesystemEventType.CREATE, FilesystemEventType.WRITE
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
# It listens where a polled watcher would, and an errand passes on what it says as its own output.
IMPOSTOR = """
import contextlib, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind(b"\\0mayfly-watcher-0".ljust(108, b"\\0"))
listener.listen()
print("listening")
while True:
    with listener.accept()[0] as asker, contextlib.suppress(OSError):
        asker.sendall(asker.recv(100) + open("said", "rb").read())
"""


def fetch(url, method="GET", body=None, headers=None):
    """As a browser would, with no credential but the URL."""
    parts = urllib.parse.urlsplit(url)
    stranger = Api(f"http://{parts.netloc}", None)
    return stranger.request(method, f"{parts.path}?{parts.query}", body, headers)


def form_of(*parts, end=b"--edge--\r\n"):
    head = '--edge\r\nContent-Disposition: form-data; name="{}"; filename="{}"\r\n\r\n'
    return b"".join(head.format(*names).encode() + data + b"\r\n" for *names, data in parts) + end


def call(api, e2b, method, message):
    """The Filesystem service, through this dispatcher."""
    headers = {"X-Access-Token": e2b._envd_access_token, "Content-Type": "application/json"}
    return Api(api.url, None).request("POST", f"/filesystem.Filesystem/{method}", message, headers)


def told(events):
    return [(event.type, event.name) for event in events]


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_each_way_of_uploading_is_exact(e2b, how):
    for data in (b"", b"\r\n--\r\n", random.Random(1).randbytes(3 * MIB)):
        written = e2b.files.write("in/f.bin", data, **how)
        assert (written.path, written.type) == (f"{HOME}/in/f.bin", FileType.FILE)
        assert e2b.files.read("~/in/f.bin", format="bytes") == data


def test_a_stream_goes_in_and_comes_out(e2b):
    data = random.Random(2).randbytes(20 * MIB)
    e2b.files.write("big", io.BytesIO(data))
    assert b"".join(e2b.files.read("big", format="stream", gzip=True)) == data


def test_many_files_go_in_one_request(e2b):
    names = ["sp ace;=", "back\\slash", "zażółć", "/tmp/far", *(f"d/{i}" for i in range(1000))]
    written = e2b.files.write_files([{"path": name, "data": name} for name in names])
    assert [each.path.removeprefix(f"{HOME}/") for each in written] == names
    for name in names[:5]:
        assert e2b.files.read(name) == name


def test_permissions_hold_nothing_back_and_the_user_owns_what_is_made(e2b):
    e2b.files.write("/app/src/main.py", "print(1)")
    e2b.files.write("secret", "s", user="root")
    assert [e2b.files.get_info(path).owner for path in ("/app", "/root/secret")] == ["user", "root"]
    assert e2b.files.read("/root/secret") == "s"
    e2b.files.rename("/etc/apt", "/app/apt")
    e2b.files.remove("/app")
    assert not e2b.files.exists("/app")


def test_entries_describe_files_folders_and_links(e2b):
    e2b.commands.run(
        "mkdir -p d/sub; printf abc >d/sub/f; chmod 640 d/sub/f; touch -d @1000000000 d/sub/f;"
        "ln -s sub d/link; ln -s nowhere d/lost; mkfifo d/pipe"
    )
    link, lost, folder, file = e2b.files.list("d", depth=2)
    assert (link.type, link.symlink_target_type) == (FileType.SYMLINK, FileType.DIR)
    assert (link.symlink_target, lost.symlink_target) == (f"{HOME}/d/sub", "nowhere")
    assert (folder.type, folder.permissions) == (FileType.DIR, "drwxr-xr-x")
    assert (file.size, file.mode, file.permissions, file.group) == (3, 0o640, "-rw-r-----", "user")
    assert file.modified_time == datetime.datetime.fromtimestamp(1_000_000_000, datetime.UTC)
    assert [each.name for each in e2b.files.list("d/link")] == ["f"]
    assert e2b.files.list("/srv") == []


def test_a_long_listing_is_whole(e2b):
    e2b.commands.run("mkdir d; cd d; seq 3000 | xargs touch")
    assert len(e2b.files.list("d")) == 3000


def test_what_is_missing_or_there_already_is_told_as_the_sdk_expects(e2b):
    assert [e2b.files.make_dir("a/b") for _ in range(2)] == [True, False]
    e2b.files.write("f", "")
    assert not e2b.files.exists("missing")
    assert not e2b.files.exists("f/below")
    e2b.files.remove("missing")
    for attempt in (e2b.files.read, e2b.files.get_info, e2b.files.list, e2b.files.watch_dir):
        with pytest.raises(FileNotFoundException):
            attempt("missing")
    with pytest.raises(FileNotFoundException):
        e2b.files.rename("missing", "other")
    for attempt in (e2b.files.make_dir, e2b.files.list, e2b.files.watch_dir):
        with pytest.raises(InvalidArgumentException):
            attempt("f")
    with pytest.raises(InvalidArgumentException, match="path is required"):
        e2b.files.remove("")


def test_metadata_stays_with_a_file_until_it_is_written_again(e2b):
    assert e2b.files.write("a", "", metadata={"Kind": "x y"}).metadata == {"kind": "x y"}
    assert e2b.files.rename("a", "b").metadata == {"kind": "x y"}
    read = "python3 -c \"import os; print(os.getxattr('b', 'user.e2b.kind'))\"; ln b twin"
    assert e2b.commands.run(read).stdout == "b'x y'\n"
    assert e2b.files.write("b", "", metadata={"other": "1"}).metadata == {"other": "1"}
    most = {"k": "v" * 3967}
    assert e2b.files.write("c", "", metadata=most).metadata == most
    assert e2b.files.write("c", "").metadata is None
    with pytest.raises(InvalidArgumentException, match="4000 bytes"):
        e2b.files.write("c", "", metadata={"k": "v" * 3968})


def test_a_full_disk_raises_its_own_exception(e2b):
    e2b.commands.run("fallocate -l $(($(df -k --output=avail . | tail -1) - 64))K hog")
    with pytest.raises(NotEnoughSpaceException):
        e2b.files.write("f", bytes(200 * 1024))
    assert not e2b.files.exists("f")


def test_a_polled_watcher_has_each_change_as_soon_as_it_is_made(e2b):
    e2b.files.make_dir("d/sub")
    flat = e2b.files.watch_dir("d")
    deep = e2b.files.watch_dir("d", recursive=True, include_entry=True)
    e2b.files.write("d/sub/f", "abc")
    events = deep.get_new_events()
    assert told(events) == [
        (CREATE, "sub/f"),
        (FilesystemEventType.CHMOD, "sub/f"),
        (WRITE, "sub/f"),
    ]
    assert events[-1].entry.size == 3
    assert flat.get_new_events() == deep.get_new_events() == []
    e2b.files.rename("d/sub", "d/new")
    events = flat.get_new_events()
    assert told(events) == [(FilesystemEventType.RENAME, "sub"), (CREATE, "new")]
    assert events[1].entry is None


def test_a_polled_watcher_outlives_the_dispatcher_that_made_it(e2b, fleet):
    with fleet.another_dispatcher() as other:
        watcher = call(other, e2b, "CreateWatcher", {"path": "~"}).expect(200).json()
    e2b.files.make_dir("d")
    events = call(fleet.api, e2b, "GetWatcherEvents", watcher).expect(200).json()
    assert events == {"events": [{"name": "d", "type": "EVENT_TYPE_CREATE"}]}
    call(fleet.api, e2b, "RemoveWatcher", watcher).expect(200)
    assert call(fleet.api, e2b, "GetWatcherEvents", watcher).json()["code"] == "not_found"


def test_polled_watchers_are_limited_in_number(e2b):
    watchers = [e2b.files.watch_dir("~") for _ in range(32)]
    with pytest.raises(SandboxException, match="32 watchers"):
        e2b.files.watch_dir("~")
    watchers[7].stop()
    assert e2b.files.watch_dir("~").get_new_events() == []


def test_a_polled_watcher_that_overflows_says_so_once(e2b):
    e2b.files.make_dir("d")
    watcher = e2b.files.watch_dir("d")
    e2b.commands.run("cd d; seq -f %0200g 12000 | xargs mkdir", timeout=0)
    with pytest.raises(SandboxException, match="lost"):
        watcher.get_new_events()
    e2b.files.make_dir("d/after")
    assert told(watcher.get_new_events()) == [(CREATE, "after")]


def frame(kind, body):
    return struct.pack(">BBQ", 1, kind, len(body)) + body


def change(kind=0, name=b"n", file_type=1, size=0, time=0, metadata=b""):
    facts = struct.pack(">BBHqq", file_type, 0, 0o644, size, time) + (name + b"\0") * 5
    return frame(5, bytes([kind]) + name + b"\0" + facts + metadata)


def test_whatever_passes_for_a_watcher_gets_a_sound_answer_or_an_error(e2b, api):
    def poll(said):
        e2b.files.write("said", said)
        return call(api, e2b, "GetWatcherEvents", {"watcherId": "e0"})

    impostor = e2b.commands.run(f"python3 -uc {shlex.quote(IMPOSTOR)}", background=True, timeout=0)
    next(iter(impostor))
    odd = change(name=b'\xff"\n', file_type=5, time=2**63 - 1, metadata=b"\xfe\0\xfd\0")
    [event] = poll(odd).expect(200).json()["events"]
    assert (event["name"], event["entry"]["metadata"]) == ('\ufffd"\n', {"\ufffd": "\ufffd"})
    assert event["entry"]["modifiedTime"].startswith("9999-")
    for said in [
        b"no frame at all",
        change()[:-1],
        change(kind=6),
        change(file_type=6),
        change(size=-1),
        change(metadata=b"name\0"),
        change() + frame(3, b"data"),
        frame(4, b""),
        frame(5, bytes(MIB)),
    ]:
        assert "makes no sense" in poll(said).json()["message"], said[:80]
    with pytest.raises(http.client.IncompleteRead):
        poll(change() * 2000 + b"no frame at all")
    for seed in range(50):
        dice, said = random.Random(seed), bytearray(odd * 2)
        said[dice.randrange(len(said))] = dice.randrange(256)
        assert poll(bytes(said)).json().keys() & {"events", "message"}, seed


def test_a_streamed_watch_tells_changes(e2b):
    async def watch():
        sandbox = await AsyncSandbox.connect(e2b.sandbox_id)
        events = asyncio.Queue()
        with pytest.raises(FileNotFoundException):
            await sandbox.files.watch_dir("missing", events.put_nowait)
        handle = await sandbox.files.watch_dir(
            "~", events.put_nowait, recursive=True, include_entry=True, timeout=0
        )
        await sandbox.files.write("new/f", "abc")
        while (event := await asyncio.wait_for(events.get(), 120)).type != WRITE:
            pass
        await handle.stop()
        return event

    with concurrent.futures.ThreadPoolExecutor() as thread:
        event = thread.submit(asyncio.run, watch()).result()
    assert (event.name, event.entry.path) == ("new/f", f"{HOME}/new/f")


def test_a_signed_url_finds_its_own_sandbox(make_e2b):
    sandboxes = [make_e2b() for _ in range(3)]
    for each in sandboxes:
        each.files.write("id.txt", each.sandbox_id)
    urls = [each.download_url("id.txt", use_signature_expiration=3600) for each in sandboxes]
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        bodies = [reply.expect(200).body.decode() for reply in pool.map(fetch, urls * 30)]
    assert bodies == [each.sandbox_id for each in sandboxes] * 30
    sandboxes[0].kill()
    fetch(urls[0]).expect(401)


def test_a_signed_url_allows_only_what_was_signed(e2b):
    e2b.files.write("page.html", "<script>1</script>")
    url = e2b.download_url("page.html", use_signature_expiration=3600)
    reply = fetch(url, headers={"Authorization": "Basic cm9vdDo="}).expect(200)
    assert reply.headers["Content-Type"] == "application/octet-stream"
    for changed in (
        url.replace("page.html", "other"),
        url.replace("signature_expiration=", "signature_expiration=1"),
        url.replace("signature=v1_", "signature=v1_x"),
        url + "&username=root",
        url.split("&")[0],
    ):
        fetch(changed).expect(401)
    fetch(url, "POST", b"new").expect(401)
    late = fetch(e2b.download_url("page.html", use_signature_expiration=-5)).expect(401)
    assert late.json() == {"code": 401, "message": "signature is already expired"}


def test_a_signed_url_takes_a_form(e2b):
    form = form_of(("note", "ignored", b"-"), ("file", "also ignored", b"data"))
    gzipped = FORM | {"Content-Encoding": "gzip"}
    reply = fetch(e2b.upload_url("up"), "POST", gzip.compress(form), gzipped).expect(200)
    assert reply.json() == [{"name": "up", "type": "file", "path": f"{HOME}/up"}]
    assert e2b.files.read("up") == "data"


def test_a_bad_form_leaves_no_half_of_a_file(e2b):
    e2b.files.write("d/second", "old")
    url = e2b.upload_url("")
    parts = ("file", "d/first", b"1"), ("file", "d/second", bytes(MIB))
    for body, headers, cause in (
        (form_of(*parts, end=b""), FORM, "last boundary"),
        (form_of(*parts, end=b"--edgeless"), FORM, "inside a part"),
        (form_of(("file", "", b"")), FORM, "file name"),
        (form_of(("file", "x" * 5000, b"")), FORM, "4095"),
        (form_of(*parts), {"Content-Type": "multipart/form-data"}, "boundary"),
        (b"bytes", {}, "give a path"),
    ):
        assert cause in fetch(url, "POST", body, headers).expect(400).json()["message"]
    assert [each.name for each in e2b.files.list("d")] == ["first", "second"]
    assert e2b.files.read("d/second") == "old"


def test_a_sandbox_that_has_ended_has_no_files(e2b, api):
    e2b.kill()
    assert call(api, e2b, "Stat", {"path": "/"}).expect(502).json()["code"] == 502
    with pytest.raises(SandboxException):
        e2b.files.remove("f")
