"""A fleet's S3 bucket, for tests that look at what is stored."""

import hashlib
import hmac
import json
import time
import urllib.parse
import urllib.request
from collections.abc import Mapping
from xml.etree import ElementTree

_SIGNED = "host;x-amz-content-sha256;x-amz-date"


class Bucket:
    """`env` holds the fleet's settings. Listings give their first page only."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def keys(self, containing: str = "") -> list[str]:
        return [key for key in self._list({"list-type": "2"}) if containing in key]

    def unfinished_uploads(self) -> list[str]:
        return self._list({"uploads": ""})

    def get(self, key: str) -> bytes:
        return self._request("GET", key, {})

    def put(self, key: str, body: bytes = b"") -> None:
        """With an empty key, makes the bucket."""
        self._request("PUT", key, {}, body)

    def allow_anyone(self, *actions: str) -> None:
        objects = f"arn:aws:s3:::{self._env['MAYFLY_S3_BUCKET']}/*"
        rule = {"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": objects}
        policy = {"Version": "2012-10-17", "Statement": [rule]}
        self._request("PUT", "", {"policy": ""}, json.dumps(policy).encode())

    def begin_upload(self, key: str) -> None:
        self._request("POST", key, {"uploads": ""})

    def _list(self, query: Mapping[str, str]) -> list[str]:
        document = ElementTree.fromstring(self._request("GET", "", query))
        return [element.text or "" for element in document.iterfind("*/{*}Key")]

    def _request(self, method: str, key: str, query: Mapping[str, str], body: bytes = b"") -> bytes:
        endpoint = self._env["MAYFLY_S3_ENDPOINT"]
        path = urllib.parse.quote(f"/{self._env['MAYFLY_S3_BUCKET']}/{key}")
        search = urllib.parse.urlencode(sorted(query.items()))
        now, payload = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), _sha256(body)
        values = [urllib.parse.urlsplit(endpoint).netloc, payload, now]
        headers = dict(zip(_SIGNED.split(";"), values, strict=True))
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, path, search, *lines, "", _SIGNED, payload])
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        text = "\n".join(["AWS4-HMAC-SHA256", now, scope, _sha256(canonical.encode())])
        signature = f"AWS4{self._env['MAYFLY_S3_SECRET_KEY']}".encode()
        for part in [*scope.split("/"), text]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["Authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self._env['MAYFLY_S3_ACCESS_KEY']}/{scope}, "
            f"SignedHeaders={_SIGNED}, Signature={signature.hex()}"
        )
        url = f"{endpoint}{path}?{search}"
        request = urllib.request.Request(url, body or None, headers, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=30) as response:
            return bytes(response.read())


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
