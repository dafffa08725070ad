"""Carries alerts to people, and a heartbeat to whatever watches the gateway."""
