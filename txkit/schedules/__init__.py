"""Concurrent sessions: scripts, the one scheduler, the judge and the explorer."""
