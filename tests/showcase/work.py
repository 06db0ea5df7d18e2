"""A small studio's day: real jobs, of the kinds that a console has to show."""

import random
from pathlib import Path

from harness.api import Api, Json
from harness.waiting import wait_until

PIPELINE = "spring-campaign"

_STUDIO = {"studio.py": {"text": Path(__file__).with_name("studio.py").read_text()}}
_SMALL = {"cpu": 0.25, "memory": "64MiB", "disk": "64MiB"}
_CUSTOMERS = ("acorn", "birchwood", "cedar", "driftline")


def _pipeline(name: str, items: int, seconds: int) -> Json:
    steps = {
        "frames": {"command": "python3 studio.py render 1"},
        "music": {"command": "echo composed > out/track"},
        "resize": {"needs": ["frames"], "for_each": list(range(items)), "command": "echo resized"},
        "voice-over": {
            "needs": ["music"],
            "for_each": ["en", "de", "fr", "es", "ja", "pt"],
            "command": 'test "$MAYFLY_ITEM" != ja',
            "allow_failure": True,
        },
        "encode": {
            "needs": ["resize"],
            "for_each": list(range(items)),
            "parallel": 3,
            "command": f"python3 studio.py encode $((MAYFLY_INDEX < 32 ? 0 : {seconds}))",
        },
        "subtitles": {"needs": ["voice-over"], "command": "echo written"},
        "mux": {"needs": ["encode", "subtitles"], "command": "echo joined"},
        "publish": {"needs": ["mux"], "command": "echo published"},
    }
    defaults = {"inputs": _STUDIO, "limits": _SMALL, "queue": "render"}
    return {"id": name, "labels": {"customer": "acorn"}, "defaults": defaults, "steps": steps}


def _thumbnails(api: Api) -> None:
    chance = random.Random(1)
    jobs = [
        {
            "id": f"order-{4600 + number}-thumbs",
            "command": "echo 'photo.jpg: truncated file' >&2; exit 3"
            if number % 17 == 3
            else "true",
            "labels": {
                "customer": chance.choice(_CUSTOMERS),
                "size": chance.choice(["320", "640"]),
            },
            "queue": "thumbnails",
            "limits": _SMALL,
        }
        for number in range(120)
    ]
    api.wait_batch(api.submit_batch(jobs, id="thumbs-backfill")["id"])


def _singles(api: Api) -> None:
    def submit(name: str, command: str, **fields: object) -> None:
        usual = {"inputs": _STUDIO, "limits": _SMALL, "queue": "render"}
        api.submit(command, id=name, **usual | {"labels": {"customer": "cedar"}} | fields)

    submit("poster-spring", "python3 studio.py render 2")
    submit("stitch-panorama", "python3 -c 'bytearray(200 << 20)'", retry={"backoff": "100ms"})
    submit("invoice-run", "echo invoices", queue="reports", delay="45m", labels={"month": "march"})
    submit("trailer-4k", "python3 studio.py render 900")
    api.wait("poster-spring")
    api.wait("stitch-panorama")


def fill(api: Api) -> None:
    """Returns when the pipeline PIPELINE is two thirds done, where it stays for some minutes."""
    api.post("/v1/pipelines", _pipeline("winter-campaign", 3, 0), wait="5m").expect(201)
    api.post("/v1/pipelines", _pipeline(PIPELINE, 48, 900)).expect(201)

    def has_come_far() -> object:
        steps = api.get(f"/v1/pipelines/{PIPELINE}").json()["steps"]
        return (
            steps["encode"]["counts"]["succeeded"] >= 32
            and steps["subtitles"]["state"] == "succeeded"
        )

    wait_until(has_come_far, "the pipeline to get under way", 600)
    _thumbnails(api)
    _singles(api)
    report = {"command": "echo report", "queue": "reports", "limits": _SMALL}
    api.put("/v1/schedules/nightly-report", {"cron": "0 3 * * *", "job": report}).expect(201)
