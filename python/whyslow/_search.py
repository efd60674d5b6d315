"""A search that is going on."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any, final

from . import _runs
from ._command import Error, StrPath, program

Event = dict[str, Any]

POLL_S = 0.02


@final
class Search:
    """Made by `run` or `attach`. Iterating gives each event as it comes, until the search ends.

    Leaving a `with` block waits for the end. After an exception it ends the search, and leaves the job running.
    """

    path: Path
    """The run file."""
    pid: int
    """The job's first process."""

    def __init__(self, before: Sequence[StrPath], after: Sequence[StrPath], **popen: Any) -> None:
        # A file, unlike a pipe, loses no event however late it is read.
        with tempfile.NamedTemporaryFile(prefix="whyslow-", suffix=".jsonl") as named:
            self._events = Path(named.name).open("rb")  # noqa: SIM115 (it lasts as long as the search)
            try:
                self._process = subprocess.Popen([program(), *before, "--events", named.name, *after], **popen)
                start = self._next()
            except BaseException:
                self._events.close()
                raise
        if start is None:
            raise Error(f"the search did not start (status {self._process.returncode}); its stderr says why")
        self.path, self.pid = Path(start["run"]), start["pid"]

    def _next(self) -> Event | None:
        line = b""
        while not self._events.closed:
            has_ended = self._process.poll() is not None
            line += self._events.readline()
            if line.endswith(b"\n"):
                event: Event = json.loads(line)
                return event
            if has_ended:
                self._events.close()
            else:
                time.sleep(POLL_S)
        return None

    def __iter__(self) -> Iterator[Event]:
        return iter(self._next, None)

    def steer(self, command: str) -> str:
        """Gives a command, such as "threshold 5" or "end job", and returns its answer."""
        return _runs.steer(self.path, command)

    def wait(self, timeout: float | None = None) -> int:
        """whyslow's status, which under `run` is the job's. A negative one is a signal."""
        return self._process.wait(timeout)

    def report(self) -> dict[str, Any]:
        """The JSON report, as last saved."""
        return _runs.report(self.path)

    def rows(self, view: str) -> list[_runs.Row]:
        """Every row of a view, as last saved."""
        return _runs.rows(view, self.path)

    def __enter__(self) -> Search:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with closing(self._events):
            if error is not None and self._process.poll() is None:
                try:
                    self.steer("leave")
                except Error:
                    return
            self.wait()


def run(
    command: Sequence[StrPath],
    *,
    options: Sequence[StrPath] = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    stdout: IO[Any] | int | None = None,
    stderr: IO[Any] | int | None = None,
) -> Search:
    """Starts `command` under a search. `options` are those of `whyslow run`; the rest are as for `Popen`."""
    if isinstance(command, str):
        raise Error('give the command as a list, such as ["./job", "input"]')
    return Search(["run", *options], ["--", *command], cwd=cwd, env=env, stdout=stdout, stderr=stderr)


def attach(pid: int, *, options: Sequence[StrPath] = (), stderr: IO[Any] | int | None = None) -> Search:
    """Searches a running process until it ends, or until `steer("leave")`."""
    return Search(["attach", *options], [str(pid)], stderr=stderr)
