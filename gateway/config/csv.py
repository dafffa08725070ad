"""The csv input."""

from pathlib import Path

from gateway.config.section import Section, Text


class CsvInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    file: Path

    def default_name(self) -> str:
        return self.file.name
