"""Opens the store as the config describes it. The daemon and every command start here."""

from gateway import device_file, logs, vendor_codecs
from gateway.clock import Clock
from gateway.codecs import decoder_for
from gateway.config import Config
from gateway.config.mqtt import PLACEHOLDER, MqttUpstream
from gateway.config.radio import ConcentratorInput, SerialInput
from gateway.errors import Rejection, StorageError, UserError
from gateway.store import Store
from gateway.tables.device_columns import SPELLINGS


def open_store(config: Config, clock: Clock, *, sync: bool = True, as_daemon: bool = False) -> Store:
    is_lost = not config.database.exists() and config.database.with_name(f"{config.database.name}-lock").exists()
    store = Store(config.database, config.site)
    try:
        if is_lost:
            message = f"{config.database} was gone, so this is a new, empty database; `rimegate restore` undoes that"
            logs.warn(message)
            with store.transaction():
                store.alerts.open("database-new", None, clock.now(), message, closed=clock.now(), severity="warning")
        if as_daemon and not store.database.daemon_lock.claim():
            raise UserError(f"another rimegate is already running on {config.database}")
        adopt(store, config)
        if sync:
            _sync(store, config, clock)
    except BaseException:
        store.close()
        raise
    return store


def adopt(store: Store, config: Config) -> None:
    store.devices.default_partnumber = config.devices.partnumber
    if any(store.cursors.get(name) is None for name in config.upstreams):
        from gateway.delivery import create_cursors  # slow to import

        create_cursors(store, config.upstreams)


def _sync(store: Store, config: Config, clock: Clock) -> None:
    """A bad file stops only a new site, which would otherwise filter every uplink as unknown."""
    try:
        device_file.sync(store, config, clock.now())
    except UserError as error:
        if isinstance(error, StorageError) or not device_file.was_ever_applied(store):
            raise
        logs.warn(f"the device table stays as it was: {error}")


def check_codecs(store: Store, config: Config) -> None:
    """Finds a JavaScript codec that cannot be read. The daemon keeps such a device's uplinks as dead letters."""
    partnumbers = {device.columns.get("partnumber", config.devices.partnumber) for device in store.devices.all()}
    for partnumber in filter(vendor_codecs.is_script, partnumbers):
        try:
            vendor_codecs.source(config.path.parent / str(partnumber))
        except Rejection as rejection:
            raise UserError(f"partnumber: {rejection.detail}") from None


def warn_of_missing_decoders(store: Store, config: Config) -> None:
    """A sensor with keys sends us raw frames, in which no network server has put values."""
    lacking = [
        device.name
        for device in store.devices.all()
        if not decoder_for(partnumber := device.columns.get("partnumber", config.devices.partnumber))
        and not vendor_codecs.is_script(partnumber)
        and store.devices.secrets(device.deviceid).keys() & {"appkey", "appskey"}
    ]
    if lacking and any(isinstance(each, ConcentratorInput | SerialInput) for each in config.inputs.values()):
        logs.warn(
            f"{lacking[0]} and {len(lacking) - 1} more have no decoder, so they give no readings;"
            ' fill in the partnumber column, or write partnumber = "lht65n" in [devices]'
        )


def check_topics(store: Store, config: Config) -> None:
    """Finds a misspelt column in a topic. The daemon writes "_" there, rather than hold readings back."""
    known = {"site", "sensor", "unit", *SPELLINGS}.union(*(device.columns for device in store.devices.all()))
    for name, upstream in config.upstreams.items():
        if isinstance(upstream, MqttUpstream):
            for column in set(PLACEHOLDER.findall(upstream.topic or "")) - known:
                raise UserError(f"{config.path}: [[upstream]] {name}, topic: no device has a column {{{column}}}")
