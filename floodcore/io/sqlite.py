"""Read-only access to a user's SQLite database, such as a GeoPackage."""

import re
import sqlite3
from pathlib import Path


def open_database(path: Path, uri_query: str = "mode=ro") -> sqlite3.Connection:
    """Connect to `path` without write access, with which SQLite would merge and delete its write-ahead log."""
    # SQLite refuses a host in a URI, so a share's file://server/x must be written file:////server/x.
    uri = re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())
    return sqlite3.connect(f"{uri}?{uri_query}", uri=True)


def has_write_ahead_log(path: Path) -> bool:
    """Return whether the database `path` has a log beside it. SQLite resolves symbolic links to find it."""
    return Path(f"{path.resolve()}-wal").exists()
