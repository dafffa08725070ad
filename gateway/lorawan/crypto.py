"""Signing and encrypting frames. The only module that imports `cryptography`."""

import struct
from hmac import compare_digest

from cryptography.hazmat.primitives.ciphers import Cipher, modes
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from gateway.lorawan.frames import HEADER, JOIN_ACCEPT, WIRE_COUNTERS, DataFrame, JoinRequest

_BLOCK = struct.Struct("<B4xBIIxB")
_DOWNWARD = 1


def signed_with(request: JoinRequest, app_key: bytes) -> bool:
    return compare_digest(_mic(app_key, request.phy[:-4]), request.phy[-4:])


def session_keys(app_key: bytes, join_nonce: int, net_id: int, dev_nonce: int) -> tuple[bytes, bytes]:
    """NwkSKey and AppSKey."""
    seed = _three(join_nonce) + _three(net_id) + dev_nonce.to_bytes(2, "little") + bytes(7)
    keys = _aes(app_key).encryptor().update(b"\1" + seed + b"\2" + seed)
    return keys[:16], keys[16:]


def join_accept(
    app_key: bytes, join_nonce: int, net_id: int, address: int, dl_settings: int, rx_delay_s: int, channels: bytes
) -> bytes:
    header = bytes([JOIN_ACCEPT])
    body = _three(join_nonce) + _three(net_id) + struct.pack("<IBB", address, dl_settings, rx_delay_s) + channels
    # Decrypting here lets a sensor do with encryption alone.
    return header + _aes(app_key).decryptor().update(body + _mic(app_key, header + body))


def is_authentic(frame: DataFrame, network_key: bytes, counter: int) -> bool:
    mic = _frame_mic(network_key, not frame.is_uplink, frame.address, counter, frame.phy[:-4])
    return compare_digest(mic, frame.phy[-4:])


def decrypt(frame: DataFrame, network_key: bytes, application_key: bytes, counter: int) -> bytes:
    key = application_key if frame.port else network_key
    return _cipher(key, not frame.is_uplink, frame.address, counter, frame.encrypted)


def downlink(
    keys: tuple[bytes, bytes],
    kind: int,
    address: int,
    control: int,
    counter: int,
    options: bytes = b"",
    port: int | None = None,
    payload: bytes = b"",
) -> bytes:
    """`keys` are NwkSKey and AppSKey."""
    frame = HEADER.pack(kind, address, control | len(options), counter % WIRE_COUNTERS) + options
    if port is not None:
        frame += bytes([port]) + _cipher(keys[port > 0], _DOWNWARD, address, counter, payload)
    return frame + _frame_mic(keys[0], _DOWNWARD, address, counter, frame)


def _cipher(key: bytes, direction: int, address: int, counter: int, data: bytes) -> bytes:
    first_block = _BLOCK.pack(0x01, direction, address, counter, 1)
    return Cipher(AES(key), modes.CTR(first_block)).encryptor().update(data)


def _frame_mic(key: bytes, direction: int, address: int, counter: int, frame: bytes) -> bytes:
    return _mic(key, _BLOCK.pack(0x49, direction, address, counter, len(frame)) + frame)


def _mic(key: bytes, data: bytes) -> bytes:
    cmac = CMAC(AES(key))
    cmac.update(data)
    return cmac.finalize()[:4]


def _aes(key: bytes) -> Cipher[modes.ECB]:
    return Cipher(AES(key), modes.ECB())


def _three(number: int) -> bytes:
    return (number % (1 << 24)).to_bytes(3, "little")
