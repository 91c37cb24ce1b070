"""The course's tooling: building lessons, opening them, and reading learners' progress."""
