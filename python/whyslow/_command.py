"""Finding and running the command."""

from __future__ import annotations

import os
import shutil
import subprocess
from typing import Union

StrPath = Union[str, "os.PathLike[str]"]


class Error(Exception):
    """whyslow is missing, or has refused."""


def program() -> str:
    name = os.environ.get("WHYSLOW", "whyslow")
    found = shutil.which(name)
    if found is None:
        raise Error(f"cannot find {name}; install it with `cargo install`, or set WHYSLOW to its path")
    return os.path.abspath(found)


def output(*arguments: StrPath) -> str:
    done = subprocess.run(
        [program(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("whyslow: ") or f"whyslow ended with status {done.returncode}")
    return done.stdout
