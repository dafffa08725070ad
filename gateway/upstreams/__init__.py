"""Upstreams take the logs somewhere else. Each imports its library only when it is configured."""
