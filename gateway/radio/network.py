"""The receiving half of the network server: whose frame is this, and is it new? All in a transaction.

Nothing changes before a MIC has passed, but for the note that somebody tried with the wrong key.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway import codecs
from gateway.codecs import lht65
from gateway.errors import Rejection
from gateway.lorawan import crypto, frames
from gateway.lorawan.frames import WIRE_COUNTERS, DataFrame, JoinRequest
from gateway.model import Device, Message, RawFrame, Uplink
from gateway.radio import restarts
from gateway.store import Store
from gateway.store.radio import Session, Sessions
from gateway.store.states import Link, Trouble
from gateway.times import MINUTE, SECOND

Dropped = Literal["ignored", "repeat", "foreign", "forged", "replayed"]

COPY_WINDOW = SECOND  # a sensor repeats itself no sooner, so within it a frame is another receiver's copy
_RECENTLY = 65 * MINUTE
_REMEMBERED_MICS = 32
_WRAPS_TRIED = 32  # for an ABP sensor met in mid-life
_KEEPS_JOINING = 3
_SENSIBLE, _PROVEN = 2, 3


class Call(Struct):
    """An authentic frame, which may be answered."""

    device: Device
    deviceid: str
    frame: JoinRequest | DataFrame
    session: Session | None = None
    commands: bytes = b""


class Network:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.calls: dict[bytes, Call] = {}
        """By the frame, for messages that are answerable. Whoever answers empties it."""

    def screen(self, phy: bytes) -> Literal["noise", "foreign"] | None:
        """Why a frame is not worth a commit."""
        match frames.parse(phy):
            case None:
                return "noise"
            case JoinRequest(dev_eui=deviceid):
                return None if self._device(deviceid) else "foreign"
            case frame:
                return None if frame.is_uplink and any(self._boxes_at(frame.address)) else "foreign"

    def receive(self, raw: RawFrame, message: Message) -> Uplink | Dropped:
        match frames.parse(raw.phy):
            case None:
                raise Rejection("malformed", "this hex is not a LoRaWAN 1.0 join request or data frame")
            case JoinRequest() as request:
                return self._join_request(request, raw, message)
            case frame:
                return self._data(frame, raw, message) if frame.is_uplink else "foreign"

    def _join_request(self, request: JoinRequest, raw: RawFrame, message: Message) -> Dropped:
        deviceid, radio = request.dev_eui, self._store.radio
        if not (device := self._device(deviceid)):
            return "foreign"
        app_key = self._store.devices.secrets(deviceid).get("appkey")
        if not app_key or not crypto.signed_with(request, bytes.fromhex(app_key)):
            self._suspect(deviceid, "wrong key", raw, message)
            return "forged"
        if radio.has_used(deviceid, request.nonce):
            if abs(message.received - radio.sessions.of(deviceid).joined) < COPY_WINDOW:
                return "repeat"
            self._suspect(deviceid, "nonce reused", raw, message)
            return "replayed"
        link = self._store.links.edit(deviceid)
        if request.nonce not in link.joins:
            link.joins = [*link.joins[1 - _KEEPS_JOINING :], request.nonce]
        _note(link, "keeps joining" if len(link.joins) == _KEEPS_JOINING else "joining", raw)
        if message.answerable:
            self.calls[raw.phy] = Call(device, deviceid, request)
        return "ignored"

    def _data(self, frame: DataFrame, raw: RawFrame, message: Message) -> Uplink | Dropped:
        boxes = dict(self._boxes_at(frame.address))
        for deviceid, device in boxes.items():
            sessions = self._store.radio.sessions.of(deviceid)
            for session in self._valid(deviceid, sessions, ended_too=message.replayed):
                if session.address == frame.address and (counter := _counter(frame, session, message)) is not None:
                    self._store.radio.sessions.put(deviceid, sessions)
                    return self._authentic(Call(device, deviceid, frame), frame, session, counter, raw, message)
        if message.replayed:
            raise Rejection("wrong-key", "no key or session of any device fits this frame")
        for deviceid in boxes:
            self._suspect(deviceid, "wrong key", raw, message)
        return "forged" if boxes else "foreign"

    def _authentic(
        self, call: Call, frame: DataFrame, session: Session, counter: int, raw: RawFrame, message: Message
    ) -> Uplink | Dropped:
        payload = crypto.decrypt(frame, session.network_key, session.application_key, counter)
        call.session, call.commands = session, payload if frame.port == 0 else frame.options
        doubt, mic, now = None, frame.phy[-4:], message.received
        if not message.replayed:  # a dead letter's counter was checked when it arrived
            is_repeat = counter == session.up and mic in session.mics
            if not is_repeat:
                if mic in session.mics or restarts.is_replay(session, counter, now):
                    return "replayed"
                session.mics = [*session.mics[1 - _REMEMBERED_MICS :], mic]
                if not (doubt := restarts.review(self._store, call.device, session, counter, now)):
                    self._advance(call.deviceid, session, counter, now)
            if message.answerable and not doubt:
                self.calls[frame.phy] = call
            if is_repeat:
                return "repeat"
        doubt = doubt or self._check_sense(call.device, session, payload, frame.port)
        if doubt and not message.replayed:
            trouble: Trouble = "wrong key" if doubt.reason == "wrong-key" else "counter restarted"
            _note(self._store.links.edit(call.deviceid), trouble, raw)
        return Uplink(call.deviceid, frame.port, payload, counter, rssi=raw.rssi, snr=raw.snr, doubt=doubt)

    def _advance(self, deviceid: str, session: Session, counter: int, now: int) -> None:
        session.up, session.heard, session.answers = counter, now, 0
        link = self._store.links.edit(deviceid)
        link.trouble, link.joins = None, []
        if session.stage == "offered":  # a join accept can be lost, so the old session held until now
            session.stage = "joined"
            for other in self._store.radio.sessions.of(deviceid).all:
                if other is not session and other.stage != "abp":
                    other.stage = "ended"

    def _check_sense(self, device: Device, session: Session, payload: bytes, port: int | None) -> Rejection | None:
        """The MIC does not cover the AppSKey, so a mistyped one would turn every payload into random readings."""
        if session.stage != "abp" or session.sensible >= _PROVEN:
            return None
        is_lht65 = codecs.decoder_for(self._store.devices.partnumber(device))
        if not is_lht65 or not port or len(payload) <= 1:
            return None
        if (makes_sense := lht65.makes_sense(payload, port)) is not None:
            session.sensible = session.sensible + 1 if makes_sense else 0
        if session.sensible >= (_SENSIBLE if makes_sense else 1):  # what tells nothing follows the last that did
            return None
        return Rejection("wrong-key", "the nwkskey fits, but the payloads make no sense; check the appskey")

    def _valid(self, deviceid: str, sessions: Sessions, *, ended_too: bool = False) -> list[Session]:
        """Those that the device table's keys vouch for. A key sheet gives both kinds."""
        secrets = self._store.devices.secrets(deviceid)
        keys = {name: bytes.fromhex(secrets.get(name, "")) for name in ("appkey", "devaddr", "nwkskey", "appskey")}
        valid = [
            session
            for session in reversed(sessions.all)
            if session.origin == keys["appkey"] and (ended_too or session.stage != "ended")
        ]
        if keys["devaddr"] and keys["nwkskey"] and keys["appskey"]:
            valid.append(_abp_session(sessions, keys["devaddr"], keys["nwkskey"], keys["appskey"]))
        return valid

    def _suspect(self, deviceid: str, trouble: Trouble, raw: RawFrame, message: Message) -> None:
        """Anybody can send such a frame, so it says nothing about a box that is being heard."""
        sessions = self._valid(deviceid, self._store.radio.sessions.of(deviceid))
        if not any(each.restart or (each.heard and message.received - each.heard < _RECENTLY) for each in sessions):
            _note(self._store.links.edit(deviceid), trouble, raw)

    def _device(self, deviceid: str) -> Device | None:
        fittings = self._store.devices.fittings_of_box(deviceid)
        return fittings[-1].device if fittings else None

    def _boxes_at(self, address: int) -> Iterator[tuple[str, Device]]:
        for deviceid in self._store.radio.boxes_at(address):
            if device := self._device(deviceid):
                yield deviceid, device


def _abp_session(sessions: Sessions, address: bytes, network_key: bytes, application_key: bytes) -> Session:
    """One that was ever used is kept, so that keys which return to the table go on with their counters."""
    origin = address + network_key
    if not (session := next((each for each in sessions.all if each.origin == origin), None)):
        session = Session("abp", origin, int.from_bytes(address), network_key, application_key)
        sessions.all.append(session)
    if session.application_key != application_key:
        session.application_key, session.sensible = application_key, 1
    return session


def _counter(frame: DataFrame, session: Session, message: Message) -> int | None:
    """The full counter, which only the MIC can tell: the next, an older one, or one from a fresh start."""
    ahead = frames.full_counter(session.up or 0, frame.wire_counter)
    wraps = _WRAPS_TRIED if message.replayed or (session.up is None and session.stage == "abp") else 1
    from_start = range(frame.wire_counter, wraps * WIRE_COUNTERS, WIRE_COUNTERS)
    for counter in dict.fromkeys((ahead, ahead - WIRE_COUNTERS, *from_start, ahead + WIRE_COUNTERS)):
        if 0 <= counter < 2**32 and crypto.is_authentic(frame, session.network_key, counter):
            return counter
    return None


def _note(link: Link, trouble: Trouble, raw: RawFrame) -> None:
    link.trouble, link.rssi, link.snr = trouble, raw.rssi, raw.snr
