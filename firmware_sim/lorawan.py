"""LoRaWAN 1.0.3 as a sensor sees it: its keys, its frames, and where it sends and listens."""

from dataclasses import dataclass
from hashlib import sha256

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

JOIN_EUI = "A840410000000101"
UP, DOWN = 0, 1


def _aes(key: bytes, blocks: bytes) -> bytes:
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks)


def _sign(key: bytes, message: bytes) -> bytes:
    cmac = CMAC(algorithms.AES(key))
    cmac.update(message)
    return cmac.finalize()[:4]


@dataclass(frozen=True)
class Downlink:
    f_cnt: int
    confirmed: bool
    ack: bool
    commands: bytes
    payload: bytes


@dataclass(frozen=True)
class Session:
    dev_addr: bytes  # as on the label
    nwk_s_key: bytes
    app_s_key: bytes

    def uplink(
        self, f_cnt: int, port: int, payload: bytes, flags: int = 0, commands: bytes = b"", *, confirmed: bool = False
    ) -> bytes:
        frame = bytes([0x80 if confirmed else 0x40]) + self.dev_addr[::-1] + bytes([flags | len(commands)])
        frame += (f_cnt & 0xFFFF).to_bytes(2, "little") + commands + bytes([port])
        frame += self._crypt(self.app_s_key if port else self.nwk_s_key, UP, f_cnt, payload)
        return frame + self._mic(UP, f_cnt, frame)

    def downlink(self, frame: bytes, next_f_cnt: int) -> Downlink | None:
        """None for one that is forged, another sensor's, old, or too far ahead."""
        ahead = (int.from_bytes(frame[6:8], "little") - next_f_cnt) & 0xFFFF
        f_cnt = next_f_cnt + ahead
        if frame[:1] not in (b"\x60", b"\xa0") or ahead >= 16384 or self._mic(DOWN, f_cnt, frame[:-4]) != frame[-4:]:
            return None
        end = 8 + (frame[5] & 15)
        commands, rest, payload = frame[8:end], frame[end:-4], b""
        if rest and rest[0]:
            payload = self._crypt(self.app_s_key, DOWN, f_cnt, rest[1:])
        elif rest:
            commands = self._crypt(self.nwk_s_key, DOWN, f_cnt, rest[1:])
        return Downlink(f_cnt, frame[0] == 0xA0, bool(frame[5] & 0x20), commands, payload)

    def _block(self, tag: int, direction: int, f_cnt: int, last: int) -> bytes:
        return bytes([tag, 0, 0, 0, 0, direction, *self.dev_addr[::-1], *f_cnt.to_bytes(4, "little"), 0, last])

    def _mic(self, direction: int, f_cnt: int, frame: bytes) -> bytes:
        return _sign(self.nwk_s_key, self._block(0x49, direction, f_cnt, len(frame)) + frame)

    def _crypt(self, key: bytes, direction: int, f_cnt: int, data: bytes) -> bytes:
        blocks = b"".join(self._block(1, direction, f_cnt, number + 1) for number in range(len(data) // 16 + 1))
        return bytes(plain ^ mask for plain, mask in zip(data, _aes(key, blocks), strict=False))


@dataclass(frozen=True)
class Accept:
    session: Session
    rx_delay_s: int
    cf_list: bytes


class Label:
    """The keys that a sensor comes with. They follow from its EUI, so they are no secret."""

    def __init__(self, dev_eui: str) -> None:
        self.dev_eui = dev_eui
        self.app_key = self._derive("app")
        self.abp = Session(b"\1" + self._derive("address")[:3], self._derive("nwks"), self._derive("apps"))

    def _derive(self, what: str) -> bytes:
        return sha256(f"{self.dev_eui} {what}".encode()).digest()[:16]

    def columns(self) -> dict[str, str]:
        abp = self.abp
        keys = {"appkey": self.app_key, "devaddr": abp.dev_addr, "nwkskey": abp.nwk_s_key, "appskey": abp.app_s_key}
        return {column: key.hex().upper() for column, key in keys.items()}

    def join_request(self, nonce: int) -> bytes:
        frame = b"\0" + bytes.fromhex(self.dev_eui + JOIN_EUI)[::-1] + nonce.to_bytes(2, "little")
        return frame + _sign(self.app_key, frame)

    def join_accept(self, frame: bytes, nonce: int) -> Accept | None:
        if len(frame) not in (17, 33) or frame[0] != 0x20:
            return None
        plain = _aes(self.app_key, frame[1:])
        if _sign(self.app_key, frame[:1] + plain[:-4]) != plain[-4:]:
            return None
        seed = plain[:6] + nonce.to_bytes(2, "little") + bytes(7)
        session = Session(plain[6:10][::-1], _aes(self.app_key, b"\1" + seed), _aes(self.app_key, b"\2" + seed))
        return Accept(session, plain[11] & 15 or 1, plain[12:-4])


@dataclass(frozen=True)
class Plan:
    """A region. Frequencies are in kHz, and data rates are told by their spreading factor."""

    channels: tuple[int, ...]  # that a sensor knows from the factory
    heard: tuple[int, ...]  # by the concentrator
    first_sf: int  # of data rate 0
    room: dict[int, int]
    rx2: tuple[int, str]

    @property
    def is_grid(self) -> bool:
        return len(self.channels) == 64

    def rx1(self, khz: int, sf: int) -> tuple[int, str]:
        if self.is_grid:
            return 923_300 + 600 * (self.channels.index(khz) % 8), f"SF{sf}BW500"
        return khz, f"SF{sf}BW125"


def _grid(first_khz: int, first_sf: int, room: dict[int, int]) -> Plan:
    channels = tuple(range(first_khz, first_khz + 64 * 200, 200))
    return Plan(channels, channels[8:16], first_sf, room, (923_300, "SF12BW500"))


_EU = (868_100, 868_300, 868_500)
_IN_DWELL = {10: 11, 9: 53, 8: 125, 7: 242}
PLANS = {
    "EU868": Plan(
        _EU,
        (*_EU, *range(867_100, 868_000, 200)),
        12,
        {12: 51, 11: 51, 10: 51, 9: 115, 8: 242, 7: 242},
        (869_525, "SF12BW125"),
    ),
    "US915": _grid(902_300, 10, _IN_DWELL),
    "AU915": _grid(915_200, 12, _IN_DWELL),
    "AS923": Plan((923_200, 923_400), (923_200, 923_400), 12, _IN_DWELL, (923_200, "SF10BW125")),
}
