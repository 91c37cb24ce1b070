"""`compare`: explore the same work on every engine, at every level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from txkit import limits
from txkit.display import Shown
from txkit.engines.current import engine_name
from txkit.errors import PostgresUnavailable
from txkit.options import ENGINES, LEVELS, Isolation, level_in_effect
from txkit.schedules.explore import Exploration, Fill, Invariant, explore
from txkit.schedules.script import Source
from txkit.schedules.stage import Functions


@dataclass(repr=False)
class Comparison(Shown):
    results: dict[tuple[str, Isolation], Exploration]
    unavailable: str | None = None  # why PostgreSQL is missing

    def __getitem__(self, key: tuple[str, Isolation | str]) -> Exploration:
        return self.results[engine_name(key[0]), Isolation.of(key[1])]

    @property
    def weakest_safe(self) -> dict[str, Isolation | None]:
        """For each engine, the weakest level in effect at which every schedule is safe."""
        return {
            engine: next(
                (x.in_effect for x in self.results.values() if x.engine == engine and x.safe), None
            )
            for engine, _ in self.results
        }


def compare(
    work: Source | Functions,
    on: str | None = None,
    *,
    setup: Fill = None,
    invariant: Invariant | None = None,
    limit: int = limits.SCHEDULES,
) -> Comparison:
    """Takes what `explore` takes. With `on`, only that engine is tried."""
    comparison = Comparison({})
    for engine in [engine_name(on)] if on else ENGINES:
        by_effect: dict[Isolation, Exploration] = {}
        for level in LEVELS:
            # Levels that an engine runs as one and the same are explored once.
            effect = level_in_effect(engine, level, not isinstance(work, Mapping))
            try:
                if effect not in by_effect:
                    by_effect[effect] = explore(
                        work, engine, effect, setup=setup, invariant=invariant, limit=limit
                    )
            except PostgresUnavailable as error:
                if on:
                    raise
                comparison.unavailable = str(error)
                break
            comparison.results[engine, level] = replace(by_effect[effect], isolation=level)
            if by_effect[effect].stopped_by == "interrupt":
                return comparison
    return comparison
