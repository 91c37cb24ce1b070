"""Times what a learner waits for, beside a baseline. See docs/performance.md."""
