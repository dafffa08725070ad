"""The sending half of the network server. It runs in the uplink's commit, which so reserves counters and nonces."""

from zlib import crc32

from msgspec import Struct

from gateway.lorawan import crypto, frames, mac
from gateway.lorawan.adr import Tuning
from gateway.lorawan.frames import DataFrame, JoinRequest
from gateway.lorawan.regions import JOIN_DELAY_S, Rate, Region
from gateway.radio import backfill, downlinks
from gateway.radio.network import COPY_WINDOW, Call
from gateway.store import Store
from gateway.store.radio import Downlink, Session
from gateway.times import SECOND

_NET_ID, _PRIVATE_ADDRESSES = 0, 1 << 25
_RX_DELAY_S = 1
_JOIN_ACCEPT_WITH_CHANNELS = 33 - frames.OVERHEAD
_OFFERS_KEPT, _ENDED_KEPT = 3, 4  # an ended session can still read its dead letters
_MOST_ANSWERS = 8  # to one frame, which is as often as an LHT65 sends it


class Conditions(Struct, frozen=True):
    """How an uplink was heard, and what an answer may hold."""

    region: Region
    sub_band: int | None
    rate: Rate
    snr: float | None
    gateways: int
    time: int
    time_is_trusted: bool
    room: int | None  # None when nothing can be sent


class Answer(Struct, frozen=True):
    phy: bytes
    downlink: Downlink | None = None


def delay_s(call: Call) -> int:
    """Until the first receive window. An ABP sensor was never told ours."""
    if not call.session:
        return JOIN_DELAY_S
    own = call.device.columns.get("rx_delay", "").removesuffix("s").strip()
    return int(own) if call.session.stage == "abp" and own in map(str, range(1, 16)) else _RX_DELAY_S


def answer(store: Store, call: Call, heard: Conditions) -> Answer | None:
    if isinstance(call.frame, JoinRequest):
        return None if heard.room is None else _accept(store, call.frame, heard, heard.room)
    assert call.session
    return _reply(store, call, call.frame, call.session, heard)


def _accept(store: Store, request: JoinRequest, heard: Conditions, room: int) -> Answer:
    deviceid, region = request.dev_eui, heard.region
    app_key = bytes.fromhex(store.devices.secrets(deviceid)["appkey"])
    address = crc32(deviceid.encode()) % _PRIVATE_ADDRESSES
    channels = region.channel_list(heard.sub_band) if room >= _JOIN_ACCEPT_WITH_CHANNELS else b""
    sessions = store.radio.sessions.edit(deviceid)
    sessions.join_nonce, sessions.joined = sessions.join_nonce + 1, heard.time
    keys = crypto.session_keys(app_key, sessions.join_nonce, _NET_ID, request.nonce)
    sessions.all.append(Session("offered", app_key, address, *keys, tuning=Tuning(has_channels=bool(channels))))
    offered = [each for each in sessions.all if each.stage == "offered"][-_OFFERS_KEPT:]
    ended = [each for each in sessions.all if each.stage == "ended" and each.up is not None][-_ENDED_KEPT:]
    sessions.all = [*ended, *(each for each in sessions.all if each.stage in ("abp", "joined")), *offered]
    store.radio.note_join(deviceid, request.nonce, address)
    backfill.note_join(store, deviceid, heard.time + JOIN_DELAY_S * SECOND)
    return Answer(
        crypto.join_accept(app_key, sessions.join_nonce, _NET_ID, address, region.rx2[1], _RX_DELAY_S, channels)
    )


def _reply(store: Store, call: Call, frame: DataFrame, session: Session, heard: Conditions) -> Answer | None:
    """`session` is already due to be written."""
    commands, confirmed = mac.parse(call.commands), frame.kind == frames.CONFIRMED_UP
    is_fresh = not session.answers and heard.time - session.heard < COPY_WINDOW
    is_retry = confirmed and session.answers < _MOST_ANSWERS and heard.time - session.answered >= COPY_WINDOW
    if not is_fresh and not is_retry:
        return None
    session.answers, session.answered = session.answers + 1, heard.time
    if is_fresh:
        downlinks.mark_answered(store, call.deviceid, heard.time, acknowledged=bool(frame.control & frames.ACK))
        if mac.LINK_ADR in commands:
            session.tuning.answered(heard.region, accepted=mac.is_accepted(commands[mac.LINK_ADR]))
        session.tuning.observe(heard.region.up_rates.index(heard.rate), heard.snr)
    if mac.DEVICE_TIME in commands and (heard.room is None or not heard.time_is_trusted):
        backfill.doubt_clock(store, call.deviceid)
    if heard.room is None:
        return None

    options, downlink = _answers_to(commands, heard), None
    if is_fresh:  # a repeat may be somebody's recording, sent while the sensor sleeps
        room = heard.room - len(options)
        if downlink := downlinks.next_for(store, call.deviceid, heard.time, room, knows_time=heard.time_is_trusted):
            downlinks.mark_sent(store, call.deviceid, downlink, heard.time)
            room -= len(downlink.payload)
        options += _tune(session, frame, heard, min(room, frames.MAX_OPTIONS - len(options)))
    is_awaited = confirmed or frame.control & frames.ADR_ACK_REQUEST or commands.keys() & mac.REPEATED_UNTIL_ANSWERED
    if not (is_awaited or options or downlink):
        return None

    counter, session.down = session.down, session.down + 1
    kind = frames.CONFIRMED_DOWN if downlink and downlink.confirmed else frames.DOWN
    control = frame.control & frames.ADR | frames.ACK * confirmed
    port, payload = (downlink.port, downlink.payload) if downlink else (None, b"")
    keys = session.network_key, session.application_key
    return Answer(crypto.downlink(keys, kind, session.address, control, counter, options, port, payload), downlink)


def _answers_to(commands: dict[int, bytes], heard: Conditions) -> bytes:
    """Together they fit the smallest window."""
    options = mac.link_check(heard.snr, heard.rate, heard.gateways) if mac.LINK_CHECK in commands else b""
    return options + (mac.device_time(heard.time) if mac.DEVICE_TIME in commands and heard.time_is_trusted else b"")


def _tune(session: Session, frame: DataFrame, heard: Conditions, room: int) -> bytes:
    region, tuning = heard.region, session.tuning
    if frame.control & frames.ADR_ACK_REQUEST:  # it has heard nothing for long, so our requests never reached it
        tuning.tries = 0
    if not (wish := tuning.wish(region, adaptive=bool(frame.control & frames.ADR))):
        return b""
    channel_count = region.default_channels + len(region.channels) * tuning.has_channels
    request = mac.link_adr(*wish, heard.sub_band, channel_count)
    if len(request) > room:
        return b""
    tuning.asked(wish[1])
    return request
