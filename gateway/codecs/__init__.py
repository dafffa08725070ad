"""Turns an uplink into samples. The device table names the model, since a payload cannot."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from gateway.codecs import carried, lht65
from gateway.errors import Rejection
from gateway.model import Decoded, Sample, Uplink

Decoder = Callable[[bytes, int], Decoded]


@lru_cache(maxsize=256)
def decoder_for(partnumber: str | None) -> Decoder | None:
    match = re.match(r"(?:dragino)?lht65([ns]?)(.*)", re.sub(r"[\W_]", "", (partnumber or "").lower()))
    if not match or "vib" in match[2] or match[2].endswith("js"):  # the LHT65N-VIB has another layout
        return None
    return partial(lht65.decode, resends=bool(match[1]))


def decode(uplink: Uplink, partnumber: str | None) -> Decoded:
    decoder = decoder_for(partnumber)
    if decoder and uplink.payload and uplink.port:
        return decoder(uplink.payload, uplink.port)
    if uplink.carried and (measurements := carried.from_json(bytes(uplink.carried))):
        return Decoded([Sample(measurements)])
    if not uplink.payload or uplink.port == 0:  # MAC commands only
        return Decoded([])
    if decoder:
        raise Rejection("undecodable", "the message gives no port for its payload")
    model = f"no decoder for partnumber {partnumber!r}" if partnumber else "the device has no partnumber"
    raise Rejection("undecodable", f"{model}, and the message carries no decoded values")
