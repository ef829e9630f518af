"""Alarms gathered into episodes: when each began, how long it lasted, and what is to blame."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..data.arrays import Array

# A fault may dip below the limit for a moment, so an episode ends only after so many quiet rows.
_QUIET_ROWS = 5
# A fault spreads from its cause to other columns, so the blame is taken from its first alarms.
_FIRST_ALARMS = 50
_MOST_KEPT = 1000


@dataclass
class Episode:
    """Alarms that follow each other closely.

    Attributes
    ----------
    first_id, last_id
        The ids or times of its first and its last alarm. They are empty if the rows have none.
    peak
        The highest value of the statistic.
    blame
        By the place of a column, the sum of its shares in the first of these alarms.
    """

    first_row: int
    first_id: str
    last_row: int = 0
    last_id: str = ""
    n_alarms: int = 0
    peak: float = 0
    blame: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def n_rows(self) -> int:
        return self.last_row - self.first_row + 1

    def most_to_blame(self, count: int) -> dict[int, float]:
        """The places of so many columns, each with its mean share of the blame for an alarm."""
        n_blaming = min(self.n_alarms, _FIRST_ALARMS)
        places = heapq.nlargest(count, self.blame, key=lambda place: self.blame[place])
        return {place: self.blame[place] / n_blaming for place in places}


@dataclass
class Episodes:
    """Finds the episodes in blocks of rows that come in order, and keeps the largest ones."""

    count: int = 0
    _kept: list[Episode] = field(default_factory=list)

    def add(
        self,
        rows: Array,
        statistic: Array,
        blamed: Array,
        shares: Array,
        id_of: Callable[[int], str],
    ) -> None:
        """Take the next alarms: their row numbers, statistic, blamed columns and shares."""
        starts = np.flatnonzero(np.diff(rows) > _QUIET_ROWS) + 1
        for run in np.split(np.arange(len(rows)), starts) if len(rows) else []:
            first_row = int(rows[run[0]])
            if not self._kept or first_row - self._kept[-1].last_row > _QUIET_ROWS:
                self._begin(Episode(first_row, id_of(first_row)))

            episode = self._kept[-1]
            episode.last_row = int(rows[run[-1]])
            episode.last_id = id_of(episode.last_row)
            early = run[: max(0, _FIRST_ALARMS - episode.n_alarms)]
            for place, share in zip(blamed[early].flat, shares[early].flat, strict=True):
                if share > 0:
                    episode.blame[int(place)] += float(share)
            episode.n_alarms += len(run)
            episode.peak = max(episode.peak, float(statistic[run].max()))

    def _begin(self, episode: Episode) -> None:
        if len(self._kept) >= 2 * _MOST_KEPT:
            self._kept = self.largest()
        self._kept.append(episode)
        self.count += 1

    def largest(self, count: int = _MOST_KEPT) -> list[Episode]:
        """The largest by their alarms and then their peaks, in the order of their rows."""
        found = heapq.nlargest(count, self._kept, key=lambda each: (each.n_alarms, each.peak))
        return sorted(found, key=lambda each: each.first_row)
