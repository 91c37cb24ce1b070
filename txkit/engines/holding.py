"""Another session that keeps a row locked for a while, for timeouts to run into."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from txkit.engines.database import Database


@contextmanager
def holding(db: Database, write: str, seconds: float) -> Iterator[None]:
    """Hold the locks of `write` for `seconds`, or until the block ends. It never commits."""
    with db.engine.connect() as other:
        other.exec_driver_sql(write)
        release = Timer(seconds, other.rollback)
        release.start()
        try:
            yield
        finally:
            release.cancel()
            release.join()
