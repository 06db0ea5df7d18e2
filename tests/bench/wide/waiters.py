"""Very many clients that wait at once."""

import asyncio
import json
import resource
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import mayfly
from bench.bounds.rig import NO_OP
from bench.wide.faces import Faces, check


async def _open_wait(faces: Faces, path: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    address = urlsplit(faces.api.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    head = f"Host: x\r\nAuthorization: Bearer {faces.rig.api_key}\r\nConnection: close"
    writer.write(f"GET {path}?wait=60s HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return reader, writer


async def _await_all(faces: Faces, paths: list[str], queue: str, title: str) -> None:
    with faces.timed(f"{title}: connect"):
        streams = [await _open_wait(faces, path) for path in paths]
        faces.rig.run_one(NO_OP)
    with faces.timed(f"{title}: ten other jobs meanwhile"):
        for _ in range(10):
            faces.rig.run_one(NO_OP)
    with faces.timed(f"{title}: cancel, until all know"):
        await asyncio.to_thread(faces.cli, "cancel", "--queue", queue)
        answers = [await reader.read() for reader, _ in streams]
    for _, writer in streams:
        writer.close()
    states = {json.loads(answer.partition(b"\r\n\r\n")[2])["state"] for answer in answers}
    check(states, {"cancelled"}, "what the clients heard")


async def _run_in_python(faces: Faces, count: int) -> None:
    async with mayfly.AsyncClient(faces.api.url, faces.rig.api_key) as client:
        results = await asyncio.gather(*(client.jobs.run({"command": NO_OP}) for _ in range(count)))
    check({result["state"] for result in results}, {"succeeded"}, "how the jobs ended")


async def _measure(faces: Faces, count: int) -> None:
    queue = f"awaited-{count}"
    faces.api.post(f"/v1/queues/{queue}/pause").expect(200)
    job = {"command": NO_OP, "queue": queue}
    own = [f"/v1/jobs/{each['id']}" for each in faces.api.submit_batch([job] * count)["jobs"]]
    await _await_all(faces, own, queue, "a job each")
    shared = f"/v1/batches/{faces.api.submit_batch([job])['id']}"
    await _await_all(faces, [shared] * count, queue, "all for one")
    with faces.timed("Python: as many runs at once"):
        await _run_in_python(faces, count)


def waiters(faces: Faces, count: int) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Playwright has this thread's event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _measure(faces, count)).result()
