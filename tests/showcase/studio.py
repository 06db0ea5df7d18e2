"""The program that the showcase's jobs run: `studio.py VERB SECONDS`. It takes that long."""

import colorsys
import json
import math
import os
import struct
import sys
import time
import wave
import zlib
from collections.abc import Iterator
from pathlib import Path

WIDTH, HEIGHT = 480, 270
RATE = 8000


def say(text: str, level: str = "\033[32mINFO\033[0m") -> None:
    print(f"\033[2m{time.strftime('%H:%M:%S')}\033[0m {level} {text}", flush=True)


def work(what: str, seconds: float, parts: int = 24) -> Iterator[int]:
    """Most of the time goes on one part, so that a slow job is seen part of the way."""
    hardest = 5 + 7 * int(os.environ.get("MAYFLY_INDEX", "1")) % 16
    for part in range(parts):
        Path(os.environ["MAYFLY_PROGRESS"]).write_text(f"{part / parts} {what} {part + 1}\n")
        yield part
        time.sleep(seconds if part == hardest else 0)


def poster() -> bytes:
    def pixel(x: int, y: int) -> bytes:
        hill = sum(y > 120 + 40 * n + 18 * math.sin(x / (50 + 17 * n) + n) for n in range(3))
        tint = (0.47, 0.55 - 0.12 * hill, 0.5) if hill else (0.08, 0.88 - y / 900, 0.9)
        return bytes(int(255 * part) for part in colorsys.hls_to_rgb(*tint))

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + b"".join(pixel(x, y) for x in range(WIDTH)) for y in range(HEIGHT))
    header = b"IHDR" + struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


def render(seconds: float) -> None:
    say(f"scene \033[1mspring-hills\033[0m, {WIDTH}x{HEIGHT}, 24 frames")
    for frame in work("rendering frame", seconds):
        say(f"frame \033[36m{frame + 1:02}/24\033[0m  layers=4 samples={64 + 8 * (frame % 5)}")
        if frame == 7:
            say("texture grass-2k is missing; using grass-1k", "\033[33mWARN\033[0m")
    Path("out/01-poster.png").write_bytes(poster())
    Path("out/02-captions.txt").write_text("Spring is here.\nEverything must grow.\n")
    with wave.open("out/03-jingle.wav", "wb") as jingle:
        jingle.setparams((1, 1, RATE, 0, "NONE", ""))
        jingle.writeframes(bytes(128 + int(60 * math.sin(n / 3)) for n in range(3 * RATE)))
    Path("result.json").write_text(json.dumps({"frames": 24, "size": [WIDTH, HEIGHT]}))


def encode(seconds: float) -> None:
    for part in work("encoding part", seconds):
        print(f"\r[{'#' * (part + 1):24}] {part + 1}/24", end="", flush=True)


if __name__ == "__main__":
    {"render": render, "encode": encode}[sys.argv[1]](float(sys.argv[2]))
