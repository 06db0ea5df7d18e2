"""Certificate authorities and what they sign, made with `openssl`."""

import dataclasses
import subprocess
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Identity:
    """`cert` holds the intermediate certificate too, if there is one. Only root can read `key`."""

    cert: Path
    key: Path
    is_root: bool

    def authority(self, name: str) -> "Identity":
        return _make(self.cert.parent, name, self, "basicConstraints=critical,CA:TRUE")

    def issue(self, name: str, *hosts: str) -> "Identity":
        """`hosts` are as "DNS:localhost" or "IP:127.0.0.1"."""
        names = [f"subjectAltName={','.join(hosts)}"] if hosts else []
        return _make(self.cert.parent, name, self, "basicConstraints=CA:FALSE", *names)


def root_authority(folder: Path, name: str) -> Identity:
    folder.mkdir(parents=True, exist_ok=True)
    usage = "keyUsage=critical,keyCertSign"
    return _make(folder, name, None, "basicConstraints=critical,CA:TRUE", usage)


def _make(folder: Path, name: str, signer: Identity | None, *extensions: str) -> Identity:
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key", is_root=signer is None)
    command: list[str | Path] = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command += ["-out", made.cert, "-keyout", made.key]
    if signer:
        command += ["-CA", signer.cert, "-CAkey", signer.key]
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, check=True, capture_output=True)
    if signer and not signer.is_root:
        made.cert.write_text(made.cert.read_text() + signer.cert.read_text())
    made.cert.chmod(0o600)
    made.key.chmod(0o600)
    return made
