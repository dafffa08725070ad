"""What `check` finds beyond the config's shape: mistakes that the daemon would run on with."""

from gateway import logs, vendor_codecs
from gateway.codecs import decoder_for
from gateway.config import Config
from gateway.config.mqtt import PLACEHOLDER, MqttUpstream
from gateway.config.radio import ConcentratorInput, SerialInput
from gateway.errors import Rejection, UserError
from gateway.store import Store
from gateway.tables.device_columns import SPELLINGS


def check_against_devices(store: Store, config: Config) -> None:
    _check_topics(store, config)
    _check_codecs(store, config)
    _warn_of_missing_decoders(store, config)


def _check_codecs(store: Store, config: Config) -> None:
    """Finds a JavaScript codec that cannot be read. The daemon keeps such a device's uplinks as dead letters."""
    partnumbers = set(map(store.devices.partnumber, store.devices.all()))
    for partnumber in filter(vendor_codecs.is_script, partnumbers):
        try:
            vendor_codecs.source(config.path.parent / str(partnumber))
        except Rejection as rejection:
            raise UserError(f"partnumber: {rejection.detail}") from None


def _warn_of_missing_decoders(store: Store, config: Config) -> None:
    """A sensor with keys sends us raw frames, in which no network server has put values."""
    lacking = [
        device.name
        for device in store.devices.all()
        if not decoder_for(partnumber := store.devices.partnumber(device))
        and not vendor_codecs.is_script(partnumber)
        and store.devices.secrets(device.deviceid).keys() & {"appkey", "appskey"}
    ]
    if lacking and any(isinstance(each, ConcentratorInput | SerialInput) for each in config.inputs.values()):
        logs.warn(
            f"{lacking[0]} and {len(lacking) - 1} more have no decoder, so they give no readings;"
            ' fill in the partnumber column, or write partnumber = "lht65n" in [devices]'
        )


def _check_topics(store: Store, config: Config) -> None:
    """Finds a misspelt column in a topic. The daemon writes "_" there, rather than hold readings back."""
    known = {"site", "sensor", "unit", *SPELLINGS}.union(*(device.columns for device in store.devices.all()))
    for name, upstream in config.upstreams.items():
        if isinstance(upstream, MqttUpstream):
            for column in set(PLACEHOLDER.findall(upstream.topic or "")) - known:
                raise UserError(f"{config.path}: [[upstream]] {name}, topic: no device has a column {{{column}}}")
