"""Start, follow and steer whyslow's searches, and load their run files.

It drives the `whyslow` command, which it finds in PATH or through the WHYSLOW environment variable.
"""

from ._command import Error
from ._runs import Row, query, report, rows, steer
from ._search import Event, Search, attach, run

__all__ = ["Error", "Event", "Row", "Search", "attach", "query", "report", "rows", "run", "steer"]
