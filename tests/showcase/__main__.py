"""Fills a `mayfly serve` with work, and takes the README's picture of the console."""

import argparse
import contextlib
import signal

from harness.api import Api
from harness.browser import open_browser
from harness.console import open_console
from services.fleet import settings_env
from services.paths import BASE_TAR, RELEASE_BIN, ROOT
from services.programs import Serve
from services.scratch import scratch_folder
from showcase import work


def _take_picture(api: Api) -> None:
    with (
        open_browser() as browser,
        open_console(
            browser, api, viewport={"width": 1400, "height": 744}, device_scale_factor=1.5
        ) as console,
    ):
        page = console.visit(f"/pipelines/{work.PIPELINE}?step=encode")
        page.mouse.move(0, 0)
        page.screenshot(path=ROOT / "docs/console.png", animations="disabled")


def main() -> None:
    parser = argparse.ArgumentParser(prog="showcase", description=__doc__)
    parser.add_argument("--stay", action="store_true", help="take no picture; serve until Ctrl-C")
    stays = parser.parse_args().stay
    with scratch_folder("showcase") as folder, contextlib.ExitStack() as stack:
        settings = {"worker_base_tar": BASE_TAR, "worker_drain": "1s"}
        serve = Serve(folder / "serve", RELEASE_BIN, settings_env(settings))
        stack.callback(serve.stop)
        serve.start()
        api = Api(serve.url, serve.api_key)
        work.fill(api)
        if stays:
            print(f"The console is at {serve.url}/ and its key is {serve.api_key}", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                signal.pause()
        else:
            _take_picture(api)


main()
