"""The decorator, propagation, rollback rules, the proxy and the trace."""
