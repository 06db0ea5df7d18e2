"""Kafka, Redis and MinIO behind TLS and passwords."""

import contextlib
import hashlib
import hmac
import http.client
import secrets
import shutil
import ssl
import time
from pathlib import Path
from xml.etree import ElementTree

from services.certificates import Identity
from services.kafka import Kafka
from services.minio import Minio
from services.ports import HOST, free_port
from services.redis import Redis

_LOGIN = "org.apache.kafka.common.security"


class SecuredKafka(Kafka):
    """`mutual` wants a client certificate, and `sasl` wants `user` and `password`."""

    def __init__(self, folder: Path, server: Identity, ca: Identity) -> None:
        super().__init__(folder)
        self.user, self.password = "mayfly", secrets.token_hex(12)
        self.mutual, self.sasl = f"localhost:{free_port()}", f"localhost:{free_port()}"
        folder.mkdir(parents=True)
        keystore = folder / "keystore.pem"
        keystore.write_text(server.key.read_text() + server.cert.read_text())
        self.listeners |= {"MUTUAL": self.mutual, "SASL": self.sasl}
        scram = f"{_LOGIN}.scram.ScramLoginModule required;"
        self.properties = {
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MUTUAL:SSL,SASL:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(keystore),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(ca.cert),
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": (
                f'{_LOGIN}.plain.PlainLoginModule required user_{self.user}="{self.password}";'
            ),
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        }
        self.format_options = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={self.user},password={self.password}]"
            for bits in (256, 512)
        ]


class SecuredRedis(Redis):
    """`tls_port` wants a client certificate. The plain port stays open, for the tests' own use."""

    def __init__(self, folder: Path, server: Identity, ca: Identity) -> None:
        super().__init__(folder)
        self.tls_port = free_port()
        self.command += ["--tls-port", str(self.tls_port), "--tls-ca-cert-file", ca.cert]
        self.command += ["--tls-cert-file", server.cert, "--tls-key-file", server.key]


class SecuredMinio(Minio):
    """Takes buckets by path, and by host beneath DOMAIN, which libcurl knows to be loopback."""

    DOMAIN = "s3.localhost"

    def __init__(self, folder: Path, ca: Identity) -> None:
        super().__init__(folder)
        server = ca.issue("minio", f"IP:{HOST}", f"DNS:{self.DOMAIN}", f"DNS:*.{self.DOMAIN}")
        (folder / "certs").mkdir(parents=True)
        shutil.copy(server.cert, folder / "certs" / "public.crt")
        shutil.copy(server.key, folder / "certs" / "private.key")
        self.env["MINIO_DOMAIN"] = self.DOMAIN
        self.endpoint = f"https://{self._address}"
        self._trust = ssl.create_default_context(cafile=ca.cert)

    def is_ready(self) -> bool:
        return self._ask("GET", "/minio/health/cluster", "", {})[0] == http.HTTPStatus.OK

    def assume_role(self) -> dict[str, str]:
        """A temporary key from its STS, by the names that a credentials file uses."""
        body = "Action=AssumeRole&Version=2011-06-15&DurationSeconds=900"
        headers = self._sign(body) | {"content-type": "application/x-www-form-urlencoded"}
        status, answer = self._ask("POST", "/", body, headers)
        assert status == http.HTTPStatus.OK, answer
        document = ElementTree.fromstring(answer)
        names = {
            "aws_access_key_id": "AccessKeyId",
            "aws_secret_access_key": "SecretAccessKey",
            "aws_session_token": "SessionToken",
        }
        return {name: document.findtext(f".//{{*}}{tag}", "") for name, tag in names.items()}

    def _ask(self, method: str, path: str, body: str, headers: dict[str, str]) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection(self._address, timeout=10, context=self._trust)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _sign(self, body: str) -> dict[str, str]:
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope, names = f"{now[:8]}/us-east-1/sts/aws4_request", "host;x-amz-date"
        request = f"POST\n/\n\nhost:{self._address}\nx-amz-date:{now}\n\n{names}\n{_hash(body)}"
        key = f"AWS4{self.secret_key}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{_hash(request)}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        fields = f"Credential={self.access_key}/{scope},SignedHeaders={names},Signature={key.hex()}"
        return {"x-amz-date": now, "authorization": f"AWS4-HMAC-SHA256 {fields}"}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
