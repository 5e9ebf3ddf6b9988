"""A sweep's finished points and its running one, kept in one file that is replaced whole."""

import time
from typing import Any, NamedTuple

from r3jax import storage
from r3jax.studies.rows import Row, all_rows

_SECONDS_BETWEEN_SAVES = 2.0


class Progress(NamedTuple):
    """One value, so that Ctrl-C cannot come between a count and its summaries."""

    points: list[list[Row] | None]  # None for a point that has not ended
    done: int = 0  # the samples of the first such point, and of those that run with it
    summaries: Any = None


class Journal:
    def __init__(self, folder: storage.Folder, names: dict[int, Row]) -> None:
        """`names` holds the cells that name each point, some of which older releases lacked."""
        self.folder = folder
        saved = folder.saved or {"points": [], "done": 0, "summaries": None}
        known: list[list[Row] | None] = [None] * len(names)
        for at, rows in enumerate(saved["points"]):
            known[at] = rows and [names[at] | row for row in rows]
        self.progress = self._saved = Progress(known, saved["done"], saved["summaries"])
        self._saved_at = time.monotonic()
        if not folder.saved:
            self._write()  # claims the folder, and shows at once that it can be written

    def record(self, progress: Progress) -> None:
        self.progress = progress
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self.progress is not self._saved:
            self._write()
        if rows := all_rows(self.progress.points):
            self.folder.write("sweep.csv", storage.write_csv, rows)
        self._saved, self._saved_at = self.progress, time.monotonic()

    def _write(self) -> None:
        points, done, summaries = self.progress
        if self.folder.path:
            is_packed = not done or isinstance(summaries[0], str)
            packed = summaries if is_packed else storage.pack(summaries)
            self.folder.write_record(points=points, done=done, summaries=packed)
