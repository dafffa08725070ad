"""Other makers' JavaScript codecs, named by a partnumber that ends in .js.

They run in a child process, since QuickJS cannot interrupt its own built-ins and only a kill is a sure limit.
"""

import atexit
import subprocess
import sys
from collections import defaultdict, deque
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

import orjson

from gateway.codecs import carried
from gateway.errors import Rejection, needs_extra
from gateway.model import Decoded, Sample

MAX_SOURCE_BYTES = 1024 * 1024
_HANGS_PER_MINUTE = 10  # intake waits for each, so a backlog of them would starve the watchdog


def is_script(partnumber: str | None) -> bool:
    return partnumber is not None and partnumber.lower().endswith(".js")


def source(file: Path) -> str:
    if not find_spec("quickjs"):
        raise Rejection("undecodable", needs_extra("js"))
    try:
        if not file.is_file() or file.stat().st_size > MAX_SOURCE_BYTES:
            raise Rejection("undecodable", f"the codec {file} is not a file of up to 1 MiB")
        return file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise Rejection("undecodable", f"the codec {file} cannot be read: {error.strerror}") from None


def decode(file: Path, payload: bytes, port: int, time: int | None = None) -> Decoded:
    reply = _engine.run(source(file), payload, port, time)
    if "error" in reply:
        raise Rejection("undecodable", f"{file.name} failed: {reply['error']}")
    measurements = carried.measurements(reply["data"])
    return Decoded([Sample(measurements)] if measurements else [])


class _Engine:
    """Started when first needed, and again after a codec has ended it."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._hangs = defaultdict[int, deque[float]](lambda: deque(maxlen=_HANGS_PER_MINUTE))
        atexit.register(self._stop)

    def run(self, code: str, payload: bytes, port: int, time: int | None) -> dict[str, object]:
        hangs = self._hangs[hash(code)]
        if len(hangs) == _HANGS_PER_MINUTE and monotonic() - hangs[0] < 60:
            return {"error": f"it ran for too long {_HANGS_PER_MINUTE} times within a minute, and was not tried"}
        if reply := self._ask([code, list(payload), port, time]):
            return reply
        self._stop()
        hangs.append(monotonic())
        return {"error": "it ran for too long, or crashed the engine"}

    def _ask(self, request: object) -> dict[str, object] | None:
        if not self._child or self._child.poll() is not None:
            self._stop()
            command = [sys.executable, "-I", str(Path(__file__).with_name("engine.py"))]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, env={}, start_new_session=True)
        assert self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))
            self._child.stdin.flush()
            line = self._child.stdout.readline()
            return dict(orjson.loads(line)) if line else None
        except BrokenPipeError:
            return None
        except orjson.JSONDecodeError:
            return {"error": "its result is not valid text"}

    def _stop(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None


_engine = _Engine()
