"""Other makers' JavaScript codecs, named by a partnumber that ends in .js.

They run in a child process, since QuickJS cannot interrupt its own built-ins and only a kill is a sure limit.
"""

import atexit
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import orjson

from gateway.codecs import carried
from gateway.errors import Rejection
from gateway.model import Decoded, Sample

MAX_SOURCE_BYTES = 1024 * 1024


def is_script(partnumber: str | None) -> bool:
    return partnumber is not None and partnumber.lower().endswith(".js")


def source(file: Path) -> str:
    if not find_spec("quickjs"):
        raise Rejection("undecodable", "JavaScript codecs need the js extra: in the checkout, `pip install '.[js]'`")
    try:
        if not file.is_file() or file.stat().st_size > MAX_SOURCE_BYTES:
            raise Rejection("undecodable", f"the codec {file} is not a file of up to 1 MiB")
        return file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise Rejection("undecodable", f"the codec {file} cannot be read: {error.strerror}") from None


def decode(file: Path, payload: bytes, port: int) -> Decoded:
    reply = _engine.ask([source(file), list(payload), port])
    if "error" in reply:
        raise Rejection("undecodable", f"{file.name} failed: {reply['error']}")
    measurements = carried.measurements(reply["data"])
    return Decoded([Sample(measurements)] if measurements else [])


class _Engine:
    """Started when first needed, and again after a codec has ended it."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def ask(self, request: object) -> dict[str, object]:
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
            return dict(orjson.loads(line)) if line else self._gave_up()
        except BrokenPipeError:
            return self._gave_up()
        except orjson.JSONDecodeError:
            return {"error": "its result is not valid text"}

    def _gave_up(self) -> dict[str, object]:
        self._stop()
        return {"error": "it ran for too long, or crashed the engine"}

    def _stop(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None


_engine = _Engine()
