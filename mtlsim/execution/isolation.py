"""A child process for code that may crash, hang or be killed.

joblib cannot say which learner ended a worker, nor stop one at a time limit. So a job passes such code to a `Child`,
where the code announces each step before it starts. The child stays for the next call, and so keeps its caches.
"""

import ctypes
import faulthandler
import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import psutil
from joblib.externals import loky

LINUX = sys.platform == "linux"
POLL_SECONDS = 0.1
IDLE_SECONDS = 5  # joblib keeps its workers after a study, so a child gives back its memory by itself
PR_SET_PDEATHSIG = 1
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

T = TypeVar("T")

_pipe: Connection | None = None  # to the parent, if this process is a child
_step: Any = None
_deadline = math.inf
_starting = threading.Lock()  # filelock refuses a fork while another thread makes one


class ChildDied(Exception):
    """The child ended during `step`, or before any if that is None. `cause` continues a sentence about the step."""

    def __init__(self, step: Any, cause: str, timed_out: bool = False) -> None:
        super().__init__(step, cause, timed_out)
        self.step, self.cause, self.timed_out = step, cause, timed_out


class Child:
    """One process, started when it is needed and again after each death.

    A fork starts in milliseconds, with this process's imports. Only Linux forks safely. Otherwise loky starts a new
    interpreter, and does not run the user's script in it.
    """

    def __init__(self, fork: bool = True) -> None:
        self._context: Any = multiprocessing.get_context("fork") if fork and LINUX else loky.backend.get_context("loky")
        self._process: Any = None
        # OpenMP hangs in the fork of a thread that has used it, so a thread of our own starts the process.
        self._starter = ThreadPoolExecutor(1)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """The function's result, computed in the child. Raises what the function raises, or ChildDied."""
        if self._process is None or not self._process.is_alive():
            self._starter.submit(self._start).result()
        with suppress(ConnectionError):  # the loop below reports the death
            self._pipe.send_bytes(cloudpickle.dumps((function, arguments)))
        step, deadline = None, math.inf
        while message := self._receive(deadline):
            kind, content = message
            if kind == "result":
                return content
            if kind == "error":
                raise content
            step, seconds = content
            deadline = time.monotonic() + seconds
        self._kill()
        if time.monotonic() > deadline:
            raise ChildDied(step, "passed the time limit", timed_out=True)
        raise ChildDied(step, _cause(self._process.exitcode))

    def close(self) -> None:
        """End the process for good. Another thread may call this, to cancel a call."""
        self._starter.shutdown()
        self._kill()

    def _start(self) -> None:
        if LINUX:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # the child ignores Ctrl-C even while it starts
        allow_children()
        with _starting:
            self._pipe, theirs = self._context.Pipe()
            process = self._context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True)
            with theirs:
                process.start()
        self._process = process

    def _receive(self, deadline: float) -> tuple[str, Any] | None:
        """The next message, or None if the child has died or the deadline has passed."""
        # A process that the learner started may hold the pipe open, so its end is no sure sign of death.
        while not self._pipe.poll(POLL_SECONDS):
            if time.monotonic() > deadline or not self._process.is_alive():
                return None
        try:
            return pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            return None

    def _kill(self) -> None:
        """Kill the child, with whatever a learner started from it."""
        if self._process is None or not self._process.is_alive():
            return
        with suppress(psutil.NoSuchProcess):
            child = psutil.Process(self._process.pid)
            for process in [child, *child.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.join()


def allow_children() -> None:
    """Let this process start others, although it may be a backend's worker, and has threads of its own."""
    multiprocessing.current_process().daemon = False
    warnings.filterwarnings("ignore", r"This process \(pid=\d+\) is multi-threaded", DeprecationWarning)


def announce(step: Any, seconds: float | None = None) -> None:
    """In a child, tell the parent what runs from now on, and how long it may take. Elsewhere, do nothing."""
    global _step, _deadline
    if _pipe is not None:
        seconds = math.inf if seconds is None else seconds
        if step != _step or math.isfinite(min(seconds, _deadline)):
            _pipe.send_bytes(pickle.dumps(("step", (step, seconds))))
        _step, _deadline = step, time.monotonic() + seconds


def seconds_left() -> float:
    """What remains of the time that was last announced."""
    return _deadline - time.monotonic()


@contextmanager
def compiling_is_free() -> Iterator[None]:
    """Stop the clock while Numba compiles, which falls on whichever fit comes first."""
    from numba.core import event

    paused = []

    class StopClock(event.Listener):
        def on_start(self, _: Any) -> None:
            paused.append(seconds_left())
            announce(_step)

        def on_end(self, _: Any) -> None:
            announce(_step, paused.pop())

    with event.install_listener("numba:compiler_lock", StopClock()):
        yield


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end when it does, even if it is killed outright."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if LINUX:
        # The kernel sends this signal, so it arrives even while a learner holds the GIL.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


def _cause(status: int) -> str:
    if status >= 0:
        return f"ended Python with status {status}"
    if -status == signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    return f"crashed Python ({signal.strsignal(-status)})"


def _serve(pipe: Connection, parent: int) -> None:
    global _pipe, _step, _deadline, _starting
    _pipe, _starting = pipe, threading.Lock()  # a fork's copy of the lock is held
    try:
        follow_parent(parent)
        _prepare_for_crashes()
        gc.freeze()  # collecting the parent's objects would copy their pages, and could close its files
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))  # for libraries that a learner loads later
        allow_children()  # a learner may start processes of its own
        while pipe.poll(IDLE_SECONDS):
            request, _step, _deadline = pipe.recv_bytes(), None, math.inf
            try:
                function, arguments = pickle.loads(request)
                message = ("result", function(*arguments))
            except (Exception, KeyboardInterrupt) as error:
                error.add_note(f"In a child process:\n{traceback.format_exc()}")
                message = ("error", error)
            for stream in filter(None, (sys.stdout, sys.stderr)):  # a child is killed, so it never flushes at exit
                stream.flush()
            pipe.send_bytes(cloudpickle.dumps(message))
    finally:
        os._exit(1)


def _prepare_for_crashes() -> None:
    faulthandler.disable()  # loky turns it on, but the row's message reports a crash
    if LINUX:
        psutil.Process().rlimit(psutil.RLIMIT_CORE, (0, 0))  # a core dump for each crash would fill the disk
        with suppress(OSError):  # when memory runs out, the system should take this process and spare the others
            Path("/proc/self/oom_score_adj").write_text("1000")


def _forget_loky_workers() -> None:
    """A fork inherits loky's executor without the threads that serve it, and would wait on it for ever."""
    loky.reusable_executor._executor = None


if LINUX:
    os.register_at_fork(after_in_child=_forget_loky_workers)
