"""The labs. Each change of a control runs on a real database and shows what came of it."""

from txkit.labs.isolation_lab import isolation
from txkit.labs.propagation_lab import propagation

__all__ = ["isolation", "propagation"]
