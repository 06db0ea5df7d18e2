"""Imports the modules that its arguments name, waits for a job, and runs that as `python3` would.

It tells init with one byte that it is ready, and with another that it takes the job. Wherever a
cold start could have gone otherwise it exits instead, and init starts the job cold. It runs on the
template's Python, from 3.9 on, and itself imports only what no file of a job's could stand in for.
"""

import atexit
import builtins
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType, TracebackType
    from typing import Any, NoReturn

CONTROL_FD, NOTES_FD = 3, 6

# The loader, the C library, OpenMP and Python's start read these in ways that leave no note.
READ_UNSEEN = (
    *(b"LD_", b"GLIBC_", b"MALLOC_", b"GCONV_", b"LC_", b"LANG", b"LOCPATH=", b"TZ=", b"TZDIR="),
    *(b"OMP_", b"GOMP_", b"KMP_", b"PYTHON", b"PATH=", b"HOME="),
)

# Libraries look for such files, and hidden ones, in the working folder as they are imported.
SETTINGS_ENDINGS = ("rc", ".cfg", ".ini", ".toml")

# Holds the place of the job's own folder in sys.path.
NO_FOLDER = "/dev/null/job"

# Python clears the variables of a module that is still held at exit, even if they are frozen.
held: "list[ModuleType]" = []


def refuse(reason: str) -> "NoReturn":
    os.write(2, f"{reason}\n".encode())
    os._exit(1)


class Witness:
    """Notes what the imports depend on. It stands in for os.environ's table, and is a finder."""

    def __init__(self) -> None:
        self.table: dict[bytes, bytes] = vars(os.environ)["_data"]
        self.at_start = {b"%s=%s" % item for item in self.table.items()}
        self.variables: set[bytes] = set()
        self.modules: set[str] = set()

    def __getitem__(self, name: bytes) -> bytes:
        self.variables.add(name)
        return self.table[name]

    def __setitem__(self, name: bytes, value: bytes) -> None:
        self.variables.add(name)
        self.table[name] = value

    def __delitem__(self, name: bytes) -> None:
        self.variables.add(name)
        del self.table[name]

    def __iter__(self) -> "NoReturn":
        refuse("an import reads the whole environment, which differs for each job")

    __len__ = __iter__

    def find_spec(self, name: str, *_: object) -> None:
        self.modules.add(name.partition(".")[0])


class Arguments(list[str]):
    """What an import finds at sys.argv. It may keep that, and read it once there is a job."""


class UnknownArguments(Arguments):
    def __getitem__(self, *_: object) -> "NoReturn":
        refuse("an import reads sys.argv, which differs for each job")

    __iter__ = __len__ = __contains__ = __getitem__


# Ahead of the job.


def forget_library() -> None:
    """No child is to load getenv.c, or to inherit a descriptor."""
    others = os.environ.pop("LD_PRELOAD").partition(" ")[2]
    if others:
        os.environ["LD_PRELOAD"] = others
    os.closerange(CONTROL_FD + 1, NOTES_FD)
    for fd in (CONTROL_FD, NOTES_FD):
        os.set_inheritable(fd, False)


def make_main() -> "ModuleType":
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(__loader__=builtins.__loader__)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    vars(main).update(__builtins__=builtins)
    held.append(main)
    return main


def preload(names: list[str], witness: Witness) -> None:
    if getattr(sys.flags, "safe_path", False):
        refuse("the template sets PYTHONSAFEPATH")
    sys.path[0], sys.argv = NO_FOLDER, UnknownArguments()
    sys.meta_path.insert(0, witness)
    vars(os.environ)["_data"] = vars(os.environb)["_data"] = witness
    for name in names:
        __import__(name)
    vars(os.environ)["_data"] = vars(os.environb)["_data"] = witness.table
    sys.meta_path.remove(witness)
    sys.stdout.flush()
    sys.stderr.flush()


def read_notes() -> list[bytes]:
    with open(NOTES_FD, "rb") as file:
        notes = file.read()
    if not notes[0] or any(notes[-2:]):
        refuse("cannot tell which variables this Python reads; is it linked statically?")
    return notes.rstrip(b"\0").split(b"\0")


def has_finalizers() -> bool:
    """Whether the end of any object that is not frozen could do something."""
    streams = [each for each in (sys.__stdin__, sys.__stdout__, sys.__stderr__) if each]
    buffers = [stream.buffer for stream in streams]
    standard = {*map(id, streams + buffers), *(id(getattr(each, "raw", 0)) for each in buffers)}
    objects: list[Any] = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    suspects = (each for each in objects if type(each) in kinds and id(each) not in standard)
    try:
        return not all(type(each).__module__ == "_io" and each.closed for each in suspects)
    except ValueError:  # A file was detached from its buffer.
        return True


def thaw_for_finalizers() -> None:
    """Collecting the modules' objects is most of an exit, and matters only to a finalizer."""
    if held and has_finalizers():
        held.clear()
        gc.unfreeze()


# Taking the job.


def receive_job() -> list[list[bytes]]:
    """Its words, its variables and the folders to make: see interpreter.c."""
    with open(CONTROL_FD, "rb", closefd=False) as control:
        items = iter(control.read(int.from_bytes(control.read(4), "big")).split(b"\0"))
    return [[next(items) for _ in range(int(next(items)))] for _ in range(3)]


def adopt_variables(entries: list[bytes], witness: Witness) -> None:
    for entry in entries:
        name, _, value = entry.partition(b"=")
        if entry not in witness.at_start:
            if name in witness.variables or entry.startswith(READ_UNSEEN):
                refuse("a variable was read before it was set")
            os.environb[name] = value


def adopt_program(name: str) -> None:
    """`python` may be another name of this `python3`."""
    places = (os.path.join(folder, name) for folder in os.get_exec_path())
    path = next(place for place in places if os.access(place, os.X_OK))
    is_beside = os.path.dirname(path) == os.path.dirname(sys.executable)
    if not is_beside or not os.path.samefile(path, sys.executable):
        refuse("it is another Python")
    sys.executable = path


def adopt_folder(folder: str, witness: Witness) -> None:
    sys.path[sys.path.index(NO_FOLDER)] = folder
    for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
        del sys.path_importer_cache[path]
    jobs_own = [path for path in map(os.path.abspath, sys.path) if f"{path}/".startswith("/job/")]
    for path in filter(os.path.isdir, {folder, *jobs_own}):
        if any(name.partition(".")[0] in witness.modules for name in os.listdir(path)):
            refuse("a file of the job's would have been imported")
    if any(name[0] == "." or name.endswith(SETTINGS_ENDINGS) for name in os.listdir()):
        refuse("a file of the job's could have been read as settings")


def adopt_arguments(words: list[str], arguments: list[str]) -> None:
    sys.argv.__class__ = Arguments
    sys.argv.extend(arguments)
    sys.argv = arguments
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = words


def read_script(name: str, main: "ModuleType") -> "tuple[bytes, str]":
    path = os.path.join(os.getcwd(), name)
    if not os.path.isfile(path):
        refuse("it is no plain file")
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
    vars(main).update(__loader__=loader, __file__=path, __cached__=None)
    return loader.get_data(path), path


def adopt_code(words: list[str], main: "ModuleType", witness: Witness) -> "Callable[[], object]":
    """Returns what runs it. An archive does not compile, and so starts cold."""
    if words[1] == "-m":
        adopt_arguments(words, ["-m", *words[3:]])
        adopt_folder(os.getcwd(), witness)
        entry = f"{words[2]}.__main__" if is_package(words[2]) else words[2]
        if entry in sys.modules:
            refuse("the module has already run")
        return lambda: __import__("runpy")._run_module_as_main(words[2])
    if words[1] == "-c":
        adopt_arguments(words, ["-c", *words[3:]])
        adopt_folder("", witness)
        code = compile(words[2], "<string>", "exec")
    else:
        adopt_arguments(words, words[1:])
        adopt_folder(os.path.dirname(os.path.realpath(words[1])), witness)
        code = compile(*read_script(words[1], main), "exec")
    return lambda: exec(code, vars(main))


def is_package(name: str) -> bool:
    return hasattr(sys.modules.get(name), "__path__")


def hide_own_frames() -> None:
    """From the traceback that Python is about to print."""
    hook = sys.excepthook

    def show(kind: type, error: BaseException, trace: "TracebackType | None") -> None:
        sys.excepthook = hook
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        hook(kind, error.with_traceback(trace), trace)

    sys.excepthook = show


def await_job() -> "Callable[[], object]":
    forget_library()
    main, witness = make_main(), Witness()
    atexit.register(thaw_for_finalizers)
    preload(sys.argv[1:], witness)
    witness.variables.update(read_notes())
    if has_finalizers():
        held.clear()
    else:
        gc.freeze()
    os.write(CONTROL_FD, b"\n")

    encoded_words, variables, folders = receive_job()
    words = [os.fsdecode(word) for word in encoded_words]
    for folder in folders:
        os.makedirs(folder, exist_ok=True)
    adopt_variables(variables, witness)
    adopt_program(words[0])
    run = adopt_code(words, main, witness)
    os.write(CONTROL_FD, b"\n")
    os.close(CONTROL_FD)
    return run


run_job = await_job()
try:
    run_job()
except BaseException:
    hide_own_frames()
    raise
finally:
    del run_job
