"""Finds what ASan, LSan and UBSan have reported, in any of the programs under test.

ASan writes to a file of its own for each process. GCC's UBSan ignores that option when both are
linked, and a program may clear its child's environment, so standard error is searched as well.
"""

import re
from pathlib import Path

_REPORT = re.compile(
    rb"^.*(?:(?:ERROR|FATAL|WARNING): \w+Sanitizer|\w+Sanitizer has encountered"
    rb"|\w+Sanitizer:DEADLYSIGNAL|\.[ch]:\d+:\d+: runtime error:)",
    re.MULTILINE,
)
_LONGEST_REPORT = 8000


class Sanitizers:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        folder.chmod(0o1777)  # Workers give up root.
        self._folder = folder
        self._read_up_to: dict[Path, int] = {}
        self._found: list[str] = []
        self.env = {
            "ASAN_OPTIONS": f"log_path={folder}/asan:exitcode=99",
            "UBSAN_OPTIONS": "print_stacktrace=1:exitcode=99",
            # GLib's slice allocator, before 2.76, hides overflows and leaks from ASan.
            "G_SLICE": "always-malloc",
        }

    def watch(self, log: Path) -> None:
        """Searches this file, which need not exist yet, from now on."""
        self._read_up_to.setdefault(log, 0)

    def search(self, source: str, text: bytes) -> None:
        if match := _REPORT.search(text):
            report = text[match.start() :][:_LONGEST_REPORT].decode(errors="replace")
            self._found.append(f"sanitizer report from {source}:\n{report}")

    def take_reports(self) -> list[str]:
        """The reports that have appeared since the last call."""
        for path in self._folder.iterdir():
            self.watch(path)
        for path, start in self._read_up_to.items():
            if path.exists():
                text = path.read_bytes()
                self._read_up_to[path] = text.rfind(b"\n") + 1
                self.search(str(path), text[start : self._read_up_to[path]])
        found, self._found = self._found, []
        return found
