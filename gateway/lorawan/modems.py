"""Serial LoRa modems in their raw modes: how each is set up to hear uplinks, and how it prints them."""

import re
from typing import Literal

from msgspec import Struct

_LONGEST_LINE = 2000
_LINE_END = re.compile(rb"[\r\n]")
_HEX = rb"(?P<hex>(?:[0-9A-Fa-f]{2})+)"
_RSSI, _SNR = rb" *(?P<rssi>-?\d{1,3})", rb" *(?P<snr>-?\d{1,3})"
_REYAX_HEAD = rb"\+RCV= *\d{1,5},(?P<space> ?)(?P<length>\d{1,3}),(?P=space)"


class Dialect(Struct, frozen=True):
    """Lines are told by patterns, whose groups are named after what they hold."""

    baud: int
    setup: str  # one command a line. One that starts with ? may be refused.
    packet: bytes
    error: bytes
    signal_before: bytes | None = None
    signal_after: bytes | None = None
    banner: bytes | None = None  # printed after a restart that loses the setup
    deaf_after: bytes | None = None  # the last command must then be sent again
    sized: bytes | None = None  # the head of a line whose data may hold line ends

    def commands(self, frequency: int, sf: int) -> list[str]:
        return self.setup.format(hz=frequency, mhz=frequency / 1e6, sf=sf).split("\n")


DIALECTS = {
    "wio-e5": Dialect(
        9600,
        "AT+MODE=TEST\nAT+TEST=RFCFG,{mhz:.7g},SF{sf},125,8,8,14,ON,OFF,ON\nAT+TEST=RXLRPKT",
        packet=rb'\+TEST: *RX *"(?P<hex>[0-9A-Fa-f ]+)"',
        signal_before=rb"\+TEST: *LEN: *(?P<length>\d{1,3}), *RSSI:%s, *SNR:%s" % (_RSSI, _SNR),
        error=rb"ERROR\(",
    ),
    "rak3172": Dialect(
        115200,
        "?AT+NWM=0\n?AT+PRECV=0\nAT+P2P={hz}:{sf}:125:0:8:14\nAT+SYNCWORD=3444\nAT+IQINVER=0\nAT+ENCRY=0\nAT+PRECV=65534",
        packet=rb"\+EVT:RXP2P:%s:%s:%s *$" % (_RSSI, _SNR, _HEX),
        error=rb"^AT_\w+",
        banner=rb"Current Work Mode",
    ),
    "la66": Dialect(
        9600,
        "AT+FRE={mhz:.3f},{mhz:.3f}\nAT+SF={sf},{sf}\nAT+BW=0,0\nAT+CR=1,1\nAT+CRC=1,1\nAT+HEADER=0,0\nAT+IQ=0,0\n"
        "AT+SYNCWORD=1\nAT+GROUPMOD=0,0\nAT+RXMOD=65535,0\nATZ",
        packet=rb"Data: *\(HEX:\)(?P<hex>(?: *[0-9A-Fa-f]{2})+) *(?:$|Rssi)",
        signal_after=rb"^Rssi=%s *$" % _RSSI,
        error=rb"^AT_\w+",
    ),
    "rn2483": Dialect(
        57600,
        "?radio rxstop\nmac pause\nradio set mod lora\nradio set freq {hz}\nradio set sf sf{sf}\nradio set bw 125\n"
        "radio set cr 4/5\nradio set prlen 8\nradio set crc on\nradio set iqi off\nradio set sync 34\n"
        "radio set wdt 0\nradio rx 0",
        packet=rb"radio_rx +%s *$" % _HEX,
        error=rb"^invalid_param",
        banner=rb"RN2(483|903) ",
        deaf_after=rb"radio_(rx|err)",
    ),
    "reyax": Dialect(
        115200,
        "AT+BAND={hz}\nAT+PARAMETER={sf},7,1,7",
        packet=rb"(?s)%s(?P<text>.*),%s,%s *$" % (_REYAX_HEAD, _RSSI, _SNR),
        error=rb"\+ERR=",
        banner=rb"\+READY",
        sized=_REYAX_HEAD,
    ),
}


class Packet(Struct):
    data: bytes
    rssi: int | None = None
    snr: int | None = None

    @property
    def phy(self) -> bytes:
        """A relay may pass a frame on as hex text."""
        return bytes.fromhex(self.data.decode()) if re.fullmatch(_HEX, self.data) else self.data


Event = Packet | Literal["chatter", "error", "banner", "deaf", "damaged"]


class Reader:
    """Turns what a modem prints into events, however the bytes arrive."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._unfinished = dialect, b""
        self._signal: dict[str, bytes] = {}
        self.held: Packet | None = None
        """A packet whose signal line may yet come."""

    def feed(self, data: bytes) -> list[Event]:
        text, start, events = self._unfinished + data, 0, list[Event]()
        while (end := self._line_end(text, start)) is not None:
            if end > start:
                events += self._read(text[start:end])
            start = end + 1
        self._unfinished = text[start:][-_LONGEST_LINE:]
        return events

    def flush(self) -> list[Event]:
        held, self.held = self.held, None
        return [held] if held else []

    def _line_end(self, text: bytes, start: int) -> int | None:
        if not (end := _LINE_END.search(text, start)):
            return None
        if head := _find(self._dialect.sized, text[start : end.start()]):
            data_end = start + head.end() + int(head["length"])
            if not (later := _LINE_END.search(text, data_end)):
                return None
            if re.fullmatch(rb",%s,%s *" % (_RSSI, _SNR), text[data_end : later.start()]):
                return later.start()
        return end.start()

    def _read(self, line: bytes) -> list[Event]:
        dialect, line = self._dialect, line[-_LONGEST_LINE:]
        if self.held and (match := _find(dialect.signal_after, line)):
            self.held.rssi = int(match["rssi"])
            return self.flush()
        events, signal, self._signal = self.flush(), self._signal, {}
        if match := _find(dialect.signal_before, line):
            self._signal = match.groupdict()
        elif match := _find(dialect.packet, line):
            packet = _packet(signal | match.groupdict())
            if packet and dialect.signal_after:
                self.held = packet
            else:
                events.append(packet or "damaged")
        else:
            events.append(
                "banner" if _find(dialect.banner, line) else "error" if _find(dialect.error, line) else "chatter"
            )
        return [*events, "deaf"] if _find(dialect.deaf_after, line) else events


def _find(pattern: bytes | None, line: bytes) -> re.Match[bytes] | None:
    return re.search(pattern, line) if pattern else None


def _packet(fields: dict[str, bytes]) -> Packet | None:
    try:
        data = fields["text"] if "text" in fields else bytes.fromhex(fields["hex"].decode())
    except ValueError:
        return None
    rssi, snr = (int(fields[name]) if name in fields else None for name in ("rssi", "snr"))
    return Packet(data, rssi, snr) if len(data) == int(fields.get("length", len(data))) else None
