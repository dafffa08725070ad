"""Serial LoRa modems on a pty. Like the real ones, they hear nothing until they are set up rightly."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

from firmware_sim.lht65 import Frame
from firmware_sim.lorawan import Label
from firmware_sim.wires import Pty


@dataclass(frozen=True)
class Model:
    needs: str  # patterns of the commands that it must have had. The last starts it listening.
    knows: str  # the pattern of those that it does not refuse
    ok: str
    error: str
    banner: str
    prints: Callable[[bytes, int, int], str]
    stops_after_packet: bool = False


MODELS = {
    "wio-e5": Model(
        r"AT\+MODE=TEST;AT\+TEST=RFCFG,{mhz}0*,SF{sf},125,8,8,\d+,ON,OFF,ON;AT\+TEST=RXLRPKT",
        r"AT\+(MODE|TEST)=.+",
        "+TEST: OK",
        "+AT: ERROR(-1)",
        "",
        lambda phy, rssi, snr: f'+TEST: LEN:{len(phy)}, RSSI:{rssi}, SNR:{snr}\r\n+TEST: RX "{phy.hex().upper()}"',
    ),
    "rak3172": Model(
        r"AT\+NWM=0;AT\+P2P={hz}:{sf}:125:0:8:\d+;AT\+SYNCWORD=3444;AT\+PRECV=6553[34]",
        r"AT\+(NWM|PRECV|P2P|SYNCWORD|IQINVER|ENCRY)=.+",
        "OK",
        "AT_COMMAND_NOT_FOUND",
        "RAKwireless RAK3172\r\nCurrent Work Mode: LoRa P2P.",
        lambda phy, rssi, snr: f"+EVT:RXP2P:{rssi}:{snr}:{phy.hex().upper()}",
    ),
    "la66": Model(
        r"AT\+FRE=.+,{mhz}0*;AT\+SF=.+,{sf};AT\+SYNCWORD=1;AT\+RXMOD=65535,0;ATZ",
        r"ATZ|AT\+(FRE|SF|BW|CR|CRC|HEADER|IQ|SYNCWORD|GROUPMOD|RXMOD)=.+",
        "OK",
        "AT_ERROR",
        "LA66 P2P Firmware",
        lambda phy, rssi, _: f"rxDone\r\nData: (HEX:) {phy.hex(' ')} \r\n\r\nRssi= {rssi}",
    ),
    "rn2483": Model(
        "mac pause;radio set freq {hz};radio set sf sf{sf};radio set sync 34;radio set wdt 0;radio rx 0",
        r"mac pause|radio (set .+|rx \d+)",
        "ok",
        "invalid_param",
        "RN2483 1.0.4 Oct 12 2017 14:59:25",
        lambda phy, *_: f"radio_rx  {phy.hex().upper()}",
        stops_after_packet=True,
    ),
    "reyax": Model(
        r"AT\+BAND={hz};AT\+PARAMETER={sf},7,1,\d+",
        r"AT\+(BAND|PARAMETER|ADDRESS|NETWORKID)=.+",
        "+OK",
        "+ERR=4",
        "+READY",
        lambda phy, rssi, snr: f"+RCV=1,{2 * len(phy)},{phy.hex().upper()},{rssi},{snr}",
    ),
}


class Modem(Pty):
    """It hears ABP sensors that are pinned to one frequency and spreading factor."""

    def __init__(self, link: Path, model: str, mhz: float = 868.1, sf: int = 7) -> None:
        super().__init__(link)
        self._model = MODELS[model]
        self._needs = self._model.needs.format(mhz=mhz, hz=round(mhz * 1e6), sf=sf).split(";")
        self._commands: list[str] = []
        self.listening, self._unplugged = Event(), Event()
        self._console = Thread(target=self._take_commands, daemon=True)
        self._console.start()

    def restart(self) -> None:
        self._commands.clear()
        self.listening.clear()
        self.write(f"\0{self._model.banner}\r\n".encode())

    def wait_for_listener(self, stop: Event) -> None:
        while not stop.is_set() and not self.listening.wait(0.1):
            pass

    def send(self, frame: Frame, text: str, stop: Event) -> None:
        phy = Label(frame.dev_eui).abp.uplink(frame.f_cnt, frame.f_port, frame.payload)
        self.wait_for_listener(stop)
        if self._model.stops_after_packet:
            self.listening.clear()
        self.write(f"{self._model.prints(phy, frame.rssi, round(frame.snr))}\r\n".encode(), stop)

    def _take_commands(self) -> None:
        unfinished = b""
        while not self._unplugged.is_set():
            *lines, unfinished = (unfinished + self._read()[1:]).split(b"\r\n")
            for command in (line.decode(errors="replace") for line in lines):
                self._commands = [*self._commands[-99:], command] if command not in self._commands else self._commands
                is_known = re.fullmatch(self._model.knows, command)
                self.write(f"{self._model.ok if is_known else self._model.error}\r\n".encode(), self._unplugged)
                had_all = all(any(re.fullmatch(need, each) for each in self._commands) for need in self._needs)
                if had_all and re.fullmatch(self._needs[-1], command):
                    self.listening.set()

    def __exit__(self, *error: object) -> None:
        self._unplugged.set()
        self._console.join()
        super().__exit__(*error)
