"""Opens the store as the config describes it. The daemon and every command start here."""

from contextlib import suppress

from gateway import device_file, logs
from gateway.clock import Clock
from gateway.config import Config
from gateway.errors import StorageError, UserError
from gateway.store import Store, backups, files


def open_store(config: Config, clock: Clock, *, sync: bool = True, as_daemon: bool = False) -> Store:
    marker = files.beside(config.database, "-installation")
    installation = marker.read_text("ascii", "ignore") if marker.exists() else None
    is_lost = installation is not None and not config.database.exists()
    store = Store(config.database, config.site, installation=installation or "")
    try:
        if installation != store.installation:
            with suppress(OSError), files.replacing(marker) as draft:
                draft.write_text(store.installation)
        if is_lost:
            _start_afresh(store, clock.now())
        if as_daemon and not store.database.daemon_lock.claim():
            raise UserError(f"another rimegate is already running on {config.database}")
        with store.database.errors_in_words():
            adopt(store, config)
            if sync:
                _sync(store, config, clock)
    except BaseException:
        store.close()
        raise
    return store


def _start_afresh(store: Store, now: int) -> None:
    message = f"{store.database.path} was gone, so this is a new, empty database; `rimegate restore` undoes that"
    logs.warn(message)
    with store.transaction():
        backups.leap(store, now)
        store.alerts.open("database-new", None, now, message, closed=now, severity="warning")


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
