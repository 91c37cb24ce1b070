"""Depth-first search over schedules. It keeps only the path that it is on."""

from txkit.schedules.scheduler import Actor
from txkit.schedules.stage import REPLAYS


class Search:
    """A database cannot be rewound, so each schedule replays the choices before its last fork."""

    def __init__(self) -> None:
        self.repeatable = True  # False once a replay has kept going astray
        self.exhausted = False
        self._forks: list[tuple[list[str], int]] = []  # who could go, and who went
        self._path: list[tuple[list[str], int]] = []
        self._astray = False
        self._attempts = 0

    def choose(self, ready: list[Actor]) -> Actor:
        names, depth, choice = [actor.name for actor in ready], len(self._path), 0
        if depth < len(self._forks) and not self._astray:
            expected, planned = self._forks[depth]
            self._astray = expected != names
            choice = 0 if self._astray else planned
        self._path.append((names, choice))
        return ready[choice]

    def accept(self, overtaken: bool) -> bool:
        """Move on to the next schedule, or return False if this one must be run again."""
        path, self._path = self._path, []
        astray, self._astray = self._astray or len(path) < len(self._forks), False
        if (astray or overtaken) and self._attempts < REPLAYS:
            self._attempts += 1
            return False
        self._attempts = 0
        self.repeatable &= not astray
        while path and path[-1][1] + 1 == len(path[-1][0]):
            path.pop()
        if path:
            path[-1] = (path[-1][0], path[-1][1] + 1)
        self._forks, self.exhausted = path, not path or astray
        return True
