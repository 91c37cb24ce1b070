"""The private PostgreSQL server: finding its programs, starting it, and cleaning up."""
