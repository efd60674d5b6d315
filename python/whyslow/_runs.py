"""Run files, finished or still being saved."""

from __future__ import annotations

import json
from typing import Any, Union

from ._command import Error, StrPath, output

Row = dict[str, Union[str, int, float, None]]


def query(sql: str, *runs: StrPath) -> list[Row]:
    """The answer to one SELECT over the runs, as rows that `pandas.DataFrame` takes."""
    answer: list[Row] = json.loads(output("query", "--format=json", "--", sql, *runs))
    return answer


def rows(view: str, *runs: StrPath) -> list[Row]:
    """Every row of a view, such as "findings" or "functions"."""
    if not view.isidentifier():
        raise Error(f"{view!r} is not the name of a view; use query() for SQL")
    return query(f"SELECT * FROM {view}", *runs)


def report(run: StrPath) -> dict[str, Any]:
    """The JSON report."""
    answer: dict[str, Any] = json.loads(output("report", "--format=json", "--", run))
    return answer


def steer(run: StrPath, command: str) -> str:
    """Gives a command to the live search that is saving `run`, and returns its answer."""
    return output("steer", "--", run, command)
