"""The child process: a line of JSON in, a line out. Each run has a new engine, with no files, network or past."""

import json
import signal
import sys

import quickjs

CPU_SECONDS, MEMORY_BYTES, _STACK_BYTES, _RESULT_BYTES = 0.5, 16 * 1024 * 1024, 256 * 1024, 64 * 1024
_PRELUDE = """
var module = {exports: {}}, exports = module.exports;
var console = {log() {}, info() {}, warn() {}, error() {}, debug() {}};
"""
_CALL = """
(function (bytes, fPort, time) {
  const modern = typeof decodeUplink === "function" ? decodeUplink : module.exports.decodeUplink;
  if (modern) {
    const result = modern({bytes, fPort, recvTime: new Date(time ?? Date.now()), variables: {}}) || {};
    if (result.errors && result.errors.length) throw String(result.errors);
    return JSON.stringify(result.data);
  }
  if (typeof Decoder === "function") return JSON.stringify(Decoder(bytes, fPort));
  if (typeof Decode === "function") return JSON.stringify(Decode(fPort, bytes, {}));
  throw "it has no decodeUplink, Decoder or Decode function";
})
"""


def run(source: str, payload: list[int], port: int, time: int | None) -> object:
    engine = quickjs.Context()
    engine.set_memory_limit(MEMORY_BYTES)
    engine.set_max_stack_size(_STACK_BYTES)
    engine.eval(_PRELUDE)
    engine.eval(source)
    result = engine.eval(f"{_CALL}({payload}, {port}, {json.dumps(time)})")
    if not isinstance(result, str) or not result.startswith(("{", "[")):
        raise ValueError("it returned no values")
    if len(result) > _RESULT_BYTES:
        raise ValueError(f"it returned more than {_RESULT_BYTES // 1024} KiB")
    return json.loads(result)


if __name__ == "__main__":
    for request in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # unhandled, so it ends the process
        try:
            reply = json.dumps({"data": run(*json.loads(request))})
        except Exception as error:
            reply = json.dumps({"error": str(error).partition("\n")[0][:200] or "out of memory"})
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(reply, flush=True)
