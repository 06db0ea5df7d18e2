"""Templates from tar files, images and a registry; and layers as OCI defines them."""

import gzip
import struct
import subprocess
import tarfile

import pytest

from harness.archives import tar_of
from harness.images import Registry, oci_archive, shell_members, zstd

CAPABILITY = struct.pack("<5I", 0x02000000, 1 << 10, 0, 0, 0)


@pytest.fixture(scope="module")
def shell():
    return shell_members()


@pytest.fixture
def image(shell, tmp_path, tag):
    lower = shell | {
        "etc/passwd": b"app:x:70:71::/srv:/bin/sh\n",
        "data/old": b"",
        "data/gone": b"",
    }
    layers = [tar_of(lower), tar_of({"data/.wh.gone": b"", f"data/{tag}": b""})]
    path = tmp_path / "image.tar"
    path.write_bytes(
        oci_archive(layers, Env=["A=b=c", "PATH=/bin"], User="app", WorkingDir="/data")
    )
    return path


def skopeo_copy(*words):
    subprocess.run(["skopeo", "copy", "--quiet", *words], check=True, timeout=60)


def assert_is_the_image(api, tag):
    result = api.run(
        "cd /data; echo $A $PATH $HOME $USER $OLDPWD old* gone* *; >/job/out/x", template=tag
    )
    names = " ".join(sorted([tag, "old"]))
    assert result["stdout"] == f"b=c /bin /srv app /job old gone* {names}\n", result
    assert [output["path"] for output in result["outputs"]] == ["x"]


def test_a_root_filesystem_gives_one_template_however_it_is_compressed(
    api, cli, shell, tmp_path, tag
):
    ids = set()
    for pack in (bytes, gzip.compress, zstd):
        (tmp_path / "root").write_bytes(
            pack(tar_of(shell | {"dev/sda": {"type": tarfile.BLKTYPE}}))
        )
        ids.add(cli("template", "import", "-e", "A=1", tag, "root").expect(0).out)
    assert len(ids) == 1
    result = api.run("read hosts </etc/hosts; echo $A $HOME $hosts", template=tag)
    assert result["stdout"] == "1 /tmp 127.0.0.1 localhost mayfly\n"


def test_an_images_archive_or_folder_brings_its_env_and_user(api, cli, image, tmp_path, tag):
    skopeo_copy(f"oci-archive:{image}", f"docker-archive:{tmp_path}/saved.tar:name:latest")
    skopeo_copy(f"oci-archive:{image}", f"oci:{tmp_path}/folder")
    made = [
        cli("template", "import", "--json", tag, source).expect(0).json()
        for source in (image, "saved.tar", "folder")
    ]
    assert len({template["id"] for template in made}) == 1
    assert_is_the_image(api, tag)


def test_a_registrys_image_is_imported_or_built_on_and_pulled_once(api, cli, image, tmp_path, tag):
    registry = Registry(tmp_path / "registry")
    registry.start()
    try:
        name = f"{registry.address}/tools/app:1"
        skopeo_copy("--dest-tls-verify=false", f"oci-archive:{image}", f"docker://{name}")
        assert "HTTP" in cli("template", "import", tag, f"docker://{name}").expect(1).err
        cli("template", "import", "--insecure-registry", tag, f"docker://{name}").expect(0)
        assert_is_the_image(api, tag)
        (tmp_path / "Dockerfile").write_text(f"FROM {name}\nRUN echo $USER in $PWD\n")
        start = len(registry.log())
        assert (
            "app in /data"
            in cli("template", "build", "--insecure-registry", tag, ".").expect(0).err
        )
        requests = [
            line
            for line in registry.log()[start:].splitlines()
            if '"GET /v2/tools/app/blobs' in line
        ]
        assert len(requests) == 1  # The image's configuration, and none of its layers.
        absent = cli("template", "import", "--insecure-registry", tag, f"docker://{name}0")
        assert "manifest unknown" in absent.expect(1).err
    finally:
        registry.stop()


def test_an_image_runs_as_root_if_it_names_no_user_and_has_at_most_128_layers(
    api, cli, shell, tmp_path, tag
):
    (tmp_path / "plain").write_bytes(oci_archive([tar_of(shell)]))
    cli("template", "import", tag, "plain").expect(0)
    assert api.run(">/top", template=tag)["state"] == "succeeded"
    (tmp_path / "deep").write_bytes(oci_archive([tar_of({"f": b""})] * 129))
    assert "129 layers" in cli("template", "import", tag, "deep").expect(1).err


def test_a_build_from_scratch_needs_no_program(api, cli, shell, tmp_path, tag):
    for name, member in shell.items():
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).write_bytes(member["data"])
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY --chmod=755 root /\n")
    cli("template", "build", tag, ".").expect(0)
    assert api.run("echo /bin/*", template=tag)["stdout"] == "/bin/sh\n"


def test_whiteouts_hide_only_what_is_below_and_attributes_survive(api):
    folders = ("opaque", "late", "before", "after", "plain", "bare")
    lower = {f"t/{folder}/old": b"" for folder in folders}
    attributes = {
        "SCHILY.xattr.user.note": "kept",
        "SCHILY.xattr.security.capability": CAPABILITY.decode("utf-8", "surrogateescape"),
    }
    upper = {
        "t/opaque/": {"mode": 0o750, "uid": 5},
        "t/opaque/.wh..wh..opq": b"",
        "t/opaque/new": b"",
        "t/late/": {},
        "t/late/new": b"",
        "t/plain/": {"pax_headers": {"SCHILY.xattr.user.overlay.opaque": "y"}},
        "t/late/.wh..wh..opq": b"",
        "t/.wh.before": b"",
        "t/before/": {},
        "t/.wh.bare": b"",
        "t/bare/new": b"",
        "t/after/": {},
        "t/.wh.after": b"",
        "t/é": {"pax_headers": attributes},
        "t/twin": {"type": tarfile.LNKTYPE, "linkname": "./t/é"},
        "t/.wh.twin": b"",
    }
    layers = [api.put_blob(tar_of(members)) for members in (lower, upper)]
    template = api.post("/v1/templates", {"from": "base", "layers": layers}).expect(201).json()
    read = "import os; print(*(os.getxattr('é', n).hex() for n in sorted(os.listxattr('twin'))))"
    script = (
        f'cd /t; find * | sort | xargs; stat -c "%a %u" opaque; stat -c %h é; python3 -c "{read}"'
    )
    result = api.run(script, template=template["id"], user="root")
    assert result["stdout"].splitlines() == [
        "after bare bare/new before late late/new opaque opaque/new plain plain/old twin é",
        "750 5",
        "2",
        f"{CAPABILITY.hex()} {b'kept'.hex()}",
    ], result


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"text" * 1000, "not a readable tar archive"),
        (tar_of({"big": b"x" * 9000})[:4000], "big: not a readable tar archive"),
        (tar_of({"../out": b""}), "leads out of it"),
        (tar_of({"f": {"uid": 70000}}), "f: its owner or group is above 65535"),
        (tar_of({"f": {"type": tarfile.LNKTYPE, "linkname": "/etc/passwd"}}), "no earlier file"),
        (tar_of({".wh..wh..opq": b""}), "names nothing that can be hidden"),
        (tar_of({"way": {"type": tarfile.SYMTYPE, "linkname": "."}, "way/f": b""}), "no folder"),
        (tar_of({"a/b/c": b"", "a": b""}), "a: it comes both as a folder and as a file"),
    ],
    ids=["text", "cut", "dots", "owner", "link", "whiteout", "way", "both"],
)
def test_a_bad_layer_is_refused_by_the_cli_and_fails_a_job(
    api, cli, tmp_path, tag, content, complaint
):
    (tmp_path / "bad").write_bytes(content)
    assert complaint in cli("template", "import", tag, "bad").expect(1).err
    api.post("/v1/templates", {"name": tag, "layers": [api.put_blob(content)]}).expect(201)
    result = api.run("true", template=tag)
    assert (result["reason"], result["attempt"]) == ("start_failed", 1)
    assert result["message"].startswith(f"template {tag}: ") and complaint in result["message"]


def test_a_sparse_file_keeps_its_holes_as_zeros(api, tmp_path):
    script = "echo a >f; truncate -s 1M f; echo b >>f; truncate -s 3M f hole; tar -cS f hole"
    blob = api.put_blob(subprocess.check_output(script, shell=True, cwd=tmp_path))
    template = api.post("/v1/templates", {"from": "base", "layers": [blob]}).json()["id"]
    inputs = {"in": {"blob": blob, "unpack": True}}
    result = api.run("cat /f /hole | cksum; cat in/* | cksum", template=template, inputs=inputs)
    wanted = subprocess.check_output("cat f hole | cksum", shell=True, cwd=tmp_path, text=True)
    assert result["stdout"] == wanted * 2, result


def test_a_layer_cannot_write_through_its_own_link(api, tmp_path):
    members = {"way": {"type": tarfile.SYMTYPE, "linkname": str(tmp_path)}, "way/file": b"x"}
    order = {"from": "base", "layers": [api.put_blob(tar_of(members))]}
    result = api.run("true", template=api.post("/v1/templates", order).expect(201).json()["id"])
    assert result["reason"] == "start_failed" and "way/file" in result["message"]
    assert not list(tmp_path.iterdir())
