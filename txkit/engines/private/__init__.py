"""The private PostgreSQL server: found or installed, started, and gone with its process."""
