"""Logs go to stderr: with times and colour in a terminal, and with priorities in the journal."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.typing import EventDict, Processor, WrappedLogger

_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}


def _goes_to_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _for_journal(_logger: WrappedLogger, _method: str, event: EventDict) -> str:
    priority, text, trace = _PRIORITIES[event.pop("level")], event.pop("event"), event.pop("exception", "")
    text = " ".join([text, *(f"{key}={value!r}" for key, value in event.items())])
    return "\n".join(f"<{priority}>{line}" for line in [*text.splitlines(), *trace.splitlines()])


def warn(text: str) -> None:
    """For code that commands share with the daemon. Most never log, and so are spared a slow import."""
    import structlog

    if not structlog.is_configured():
        configure()
    structlog.get_logger().warning(text)


def configure() -> None:
    import logging

    import structlog

    # format_exc_info, since the richer tracebacks show local variables, and so keys.
    processors: list[Processor] = [structlog.processors.add_log_level, structlog.processors.format_exc_info]
    if _goes_to_journal():
        processors.append(_for_journal)
    else:
        processors += [
            structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), sort_keys=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ]
    structlog.configure(
        processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
