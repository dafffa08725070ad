"""Upstreams other than brokers."""

from pathlib import Path

from gateway.config.section import Section, Text


class FileUpstream(Section, frozen=True, kw_only=True):
    name: Text = "file"
    path: Path
