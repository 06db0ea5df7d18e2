"""Network, mount and pid namespaces for a whole run, which take all that it made with them."""

import contextlib
import ctypes
import os
import signal
import sys
import traceback
from collections.abc import Callable

from chaos.commands import run

_CLONE_NEWNS = 0x00020000
_CLONE_NEWPID = 0x20000000
_CLONE_NEWNET = 0x40000000
_PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def run_isolated(main: Callable[[], int]) -> int:
    """Returns `main`'s status, once every process in there is gone. The caller forks no more."""
    _unshare(_CLONE_NEWPID)
    init = _fork(lambda: _be_init(main))
    try:
        os.waitid(os.P_PID, init, os.WEXITED | os.WNOWAIT)
    finally:
        os.kill(init, signal.SIGKILL)
        _, status = os.waitpid(init, 0)
    return os.waitstatus_to_exitcode(status)


def _unshare(flags: int) -> None:
    if _libc.unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), "cannot make namespaces, which needs root")


def _fork(main: Callable[[], int]) -> int:
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        with contextlib.suppress(KeyboardInterrupt):
            status = main()
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def _be_init(main: Callable[[], int]) -> int:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _unshare(_CLONE_NEWNS | _CLONE_NEWNET)
    run("mount", "--make-rprivate", "/")
    run("mount", "-t", "proc", "proc", "/proc")
    run("ip", "link", "set", "lo", "up")
    child = _fork(main)
    while True:  # The children of killed programs come here to be reaped.
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)
