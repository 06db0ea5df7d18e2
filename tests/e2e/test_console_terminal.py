"""The console's terminal, with real programs in a real sandbox."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.archives import tar_of
from harness.waiting import wait_until

PROMPT = r"\$ ?$"
READ_SCREEN = """() => {
    if (!globalThis.makeTerminal || !document.querySelector(".xterm")) return "";
    terminal.selectAll();
    const text = terminal.getSelection();
    terminal.clearSelection();
    return text;
}"""


class Terminal:
    def __init__(self, console, sandbox):
        self.console, self.sandbox = console, sandbox
        self.page = console.visit(f"/sandboxes/{sandbox.id}?tab=terminal")
        self.keys = self.page.keyboard
        self.shows(PROMPT)

    @property
    def frame(self):
        return self.page.get_by_title("Terminal").element_handle().content_frame()

    def text(self):
        self.frame.wait_for_selector(".xterm")
        lines = self.frame.evaluate(READ_SCREEN).replace("\xa0", " ").splitlines()
        return "\n".join(line.rstrip() for line in lines).strip()

    def shows(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.text()), pattern, 120)
        except AssertionError as error:
            raise AssertionError(f"{error}, on:\n{self.text()}") from None

    def enter(self, line, pattern):
        self.keys.insert_text(line)
        self.keys.press("Enter")
        return self.shows(pattern)

    def running(self):
        commands = self.sandbox.call("GET", "/commands")["commands"]
        return [each["id"] for each in commands if each["state"] == "running"]


@pytest.fixture
def terminal(console, make_sandbox):
    console.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    return Terminal(console, make_sandbox(console.api))


def install(sandbox, *programs):
    """This machine's programs, with their own loader and libraries."""
    members = {}
    for program in programs:
        path = shutil.which(program)
        needed = re.findall(r"/\S+", subprocess.check_output(["ldd", path], text=True))
        for file in map(Path, [path, *needed]):
            members[f"host/{file.name}"] = {"data": file.read_bytes(), "mode": 0o755}
        start = f"/usr/local/host/ld-* --library-path /usr/local/host /usr/local/host/{program}"
        members[f"bin/{program}"] = {
            "data": f'#!/bin/sh\nexec {start} "$@"'.encode(),
            "mode": 0o755,
        }
    sandbox.call("PUT", "/archive?path=/usr/local&user=root", tar_of(members))


def test_keys_arrive_in_order_and_ctrl_c_interrupts(terminal):
    words = " ".join(f"w{number}" for number in range(25))
    terminal.keys.type(f"echo {words}")
    terminal.enter(" >typed; echo $((6 * 7))", r"\n42\n")
    assert terminal.sandbox.sh("cat typed") == words + "\n"
    terminal.enter("sh -c 'echo $((7 * 7)); exec sleep 900'", r"\n49$")
    terminal.keys.press("Control+c")
    terminal.shows(PROMPT)
    terminal.enter("echo ended with $?", "ended with 130")
    terminal.enter("seq 1000000000", r"\n\d{5}")
    terminal.keys.press("Control+c")
    terminal.shows(PROMPT)


def test_text_of_any_script_goes_both_ways_and_takes_the_cells_that_programs_count(terminal):
    terminal.enter("echo é日本🚀 | tee typed", r"\né日本🚀 ?\n")
    assert terminal.sandbox.sh("cat typed") == "é日本🚀\n"
    # After five letters by "repeat", and a private sequence that must not restore the cursor.
    ask = r"printf 'a\e[4b\e[?u%s\e[6n' $(cat typed); IFS=';' read -sdR _ x; echo column $x."
    assert terminal.enter(ask, r"column (\d+)\.")[1] == str(5 + 1 + 4 + 2 + 1)


def test_the_size_follows_the_window(terminal):
    def agrees():
        size = terminal.frame.evaluate("`${terminal.rows} ${terminal.cols}\n`")
        return size if terminal.sandbox.sh("stty size </dev/pts/0") == size else None

    wide = wait_until(agrees, "the same size", 120)
    terminal.page.set_viewport_size({"width": 700, "height": 700})
    wait_until(lambda: agrees() not in (None, wide), "another size", 120)


def test_vim_less_and_top_take_the_screen_and_give_it_back(terminal):
    install(terminal.sandbox, "vim", "less", "top")
    terminal.enter("seq 500 >numbers; echo before-$((1 + 1))", "before-2")
    terminal.enter("vim -N -u NONE numbers", r'"numbers" 500L')
    assert "before-2" not in terminal.text()
    terminal.keys.press("ArrowDown")
    terminal.keys.type("Athe second")
    terminal.keys.press("Escape")
    terminal.enter(":wq", r"before-2\n(.*\n)+.*" + PROMPT)
    assert terminal.sandbox.sh("head -3 numbers") == "1\n2the second\n3\n"
    terminal.enter("less numbers", r"^1\n2the second\n")
    terminal.keys.type("G")
    terminal.shows(r"499\n500\n\(END\)")
    terminal.keys.type("q")
    terminal.shows(r"before-2\n(.*\n)+.*" + PROMPT)
    terminal.enter("top", r"PID +USER[^$]*mayfly-init")


def test_a_reload_comes_back_to_the_same_shell_and_answers_no_old_question(terminal):
    terminal.enter(r"x=kept; printf '\e[6n'; read -sdR; echo asked-$x", "asked-kept")
    terminal.page.reload()
    terminal.shows("asked-kept\n.*" + PROMPT)
    terminal.enter("echo still-$x", r"\$ echo still-\$x\nstill-kept")
    assert terminal.running() == [1]


def test_the_keyboard_can_leave_it_and_start_another_shell(terminal):
    terminal.enter("x=first; echo $x-shell", "first-shell")
    terminal.keys.press("Control+,")
    expect(terminal.page.get_by_role("button", name="New shell")).to_be_focused()
    terminal.keys.press("Enter")
    expect(terminal.page.get_by_role("link", name="Shell 2")).to_have_attribute(
        "aria-current", "true"
    )
    expect(terminal.page.get_by_title("Terminal")).to_have_count(1)
    terminal.shows(r"^[^\n]*" + PROMPT)
    terminal.keys.type("exit 3\n")
    expect(terminal.page.get_by_text("It has ended: exit 3.")).to_be_visible()
    assert terminal.running() == [1]


def test_a_paste_waits_for_enter_and_a_selection_is_copied(terminal):
    terminal.page.evaluate("navigator.clipboard.writeText('echo one-$((1))\\necho two-$((2))')")
    terminal.keys.press("Control+Shift+V")
    terminal.shows(r"\$ echo one-\S+\necho two-\S+$")
    terminal.keys.press("Enter")
    terminal.shows("one-1\ntwo-2")
    terminal.frame.evaluate("terminal.selectAll()")
    terminal.keys.press("Control+Shift+C")
    wait_until(
        lambda: "one-1" in terminal.page.evaluate("navigator.clipboard.readText()"), "a copy"
    )


def test_what_a_sandbox_prints_acts_on_neither_the_console_nor_the_clipboard(terminal):
    page = terminal.page
    page.evaluate("navigator.clipboard.writeText('mine')")
    title, address = page.title(), page.url
    output = (
        b"\x1b]52;c;dGhlaXJz\x07\x1b]52;c;?\x07\x1b]0;theirs\x07\x1b[21t"
        b"\x1b[999999999L\x1b[999999999@\x1b[999999999S"
        b"\x1b]8;;javascript:alert(1)\x07link\x1b]8;;\x07 <img src=x onerror=alert(1)>\n"
    )
    terminal.sandbox.call("PUT", "/files?path=output", output)
    terminal.enter("cat output", r"link <img src=x onerror=alert\(1\)>\n[^\n]*" + PROMPT)
    assert page.evaluate("navigator.clipboard.readText()") == "mine"
    assert (page.title(), page.url, terminal.frame.locator("img").count()) == (title, address, 0)
    assert terminal.frame.evaluate("origin") == "null"
    policy = terminal.console.api.get("/console/terminal/frame.html").headers[
        "Content-Security-Policy"
    ]
    assert "default-src 'none'" in policy and "sandbox allow-scripts;" in policy
    assert "connect-src" not in policy


def test_it_goes_on_after_its_dispatcher_has_restarted(make_fleet, make_console, make_sandbox):
    fleet = make_fleet()
    terminal = Terminal(make_console(fleet.api), make_sandbox(fleet.api))
    terminal.enter(
        "(until [ -e go ]; do sleep .1; done; echo then-$$) & echo first-$$", r"first-\d"
    )
    fleet.dispatcher.stop()
    fleet.dispatcher.start()
    terminal.sandbox.sh("touch go")
    terminal.shows(r"then-\d")
    assert len(re.findall(r"first-\d", terminal.text())) == 1
    terminal.enter("echo $((6 * 7))", r"\n42\n")
