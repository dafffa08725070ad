"""Runs the parts, and a round of housekeeping beside them. A worker that dies takes the daemon down."""

import asyncio
import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from gateway import config as configuration
from gateway import device_file, parts, systemd
from gateway.clock import Clock
from gateway.config import Config
from gateway.delivery import review_cursors
from gateway.disk import Edits
from gateway.errors import StorageError, UserError
from gateway.model import Health
from gateway.ruling.timers import Timers
from gateway.runtime import Runtime
from gateway.store import Store
from gateway.times import MINUTE
from gateway.upkeep import Upkeep
from gateway.watch import Watch
from gateway.watch.outages import Outages
from gateway.worker import Worker, rest

ROUND_S, _RETRY_S = 0.2, 60
CONFIG_ALERT = "config"
_NOTIFY_DOWN_AFTER = 10 * MINUTE
log = structlog.get_logger()


class Daemon:
    def __init__(self, store: Store, config: Config, clock: Clock) -> None:
        """Builds everything and starts nothing."""
        self._store, self._config, self._clock = store, config, clock
        self._runtime = Runtime(store, config, clock)
        self._parts = parts.build(config, self._runtime)
        self._tasks: dict[parts.Key, asyncio.Task[None]] = {}
        self._config_edits, self._device_edits = Edits(), Edits()
        self._stopping = asyncio.Event()
        self._upkeep = Upkeep(store, clock)
        self._timers = Timers(store, clock)
        self._upstreams = Outages(store, clock, "upstream", "its readings wait on the disk", "warning")
        self._routes = Outages(store, clock, "notify", "its messages wait")
        self._heartbeat = Outages(store, clock, "heartbeat", "whatever expects it will raise an alarm", "warning")
        self._warn_of_idle_rules()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        loop.add_signal_handler(signal.SIGINT, self._stopping.set)
        loop.add_signal_handler(signal.SIGHUP, self._read_files_again)
        self._alerts_logged = self._store.alerts.head()
        self._watch = Watch(self._store, self._config, self._clock)
        self._store.alerts.notices.follow(self._config.routes, self._clock.now())
        self._timers.round(self._runtime.intake.recorder.ruling)
        self._record_health()
        await self._swap(self._parts)
        gc.freeze()  # what start-up made lives for ever, so the collector need not walk it
        gc.set_threshold(50_000)
        log.info("running", site=self._store.site, devices=len(self._store.devices.all()))
        systemd.notify("READY=1")
        self._upkeep.start_check()
        try:
            await self._keep_house()
        finally:
            systemd.notify("STOPPING=1")
            await self._swap({})
        with suppress(StorageError):
            self._watch.beat()
        log.info("stopped")

    async def _keep_house(self) -> None:
        watchdog = systemd.Watchdog()
        while not self._stopping.is_set():
            for task in self._tasks.values():
                if task.done():
                    task.result()
            await self._round()
            # A restart may cure a database that cannot be written, but not a full disk.
            if not self._runtime.trouble or self._runtime.trouble.disk_full:
                watchdog.feed()
            await rest(self._stopping, ROUND_S)

    async def _round(self) -> None:
        with self._chore():
            self._store.database.refresh()
            if self._runtime.trouble:
                self._watch.beat()  # to find out whether it has passed
                self._runtime.note_success()
            if self._config_edits.settled(self._config.path):
                await self._reload()
            if self._device_edits.settled(self._config.devices.file):
                self._apply_device_file()
        store, config, now = self._store, self._config, self._clock.now
        for chore in (
            self._record_health,
            lambda: self._watch.round(self._health("input")),
            lambda: self._timers.round(self._runtime.intake.recorder.ruling),
            lambda: self._upstreams.round(self._health("upstream"), config.alerts.upstream_down_after),
            lambda: self._heartbeat.round(self._health("heartbeat"), config.alerts.upstream_down_after),
            lambda: self._routes.round(self._health("notify"), _NOTIFY_DOWN_AFTER),
            lambda: review_cursors(store, config.upstreams, now()),
            lambda: store.alerts.notices.gather(config.routes, now()),
            self._log_alerts,
            store.trim,
            lambda: self._upkeep.round(config.storage),
        ):
            with self._chore():
                chore()

    @contextmanager
    def _chore(self) -> Iterator[None]:
        """One that meets a damaged page must not keep the others from raising alarms."""
        try:
            with self._store.database.errors_in_words():
                yield
        except StorageError as error:
            self._runtime.note_trouble(error)
            self._read_files_again()

    def _health(self, heading: str) -> dict[str, Health]:
        return {name: part.worker.health for (each, name), part in self._parts.items() if each == heading}

    def _warn_of_idle_rules(self) -> None:
        """A misspelt column or profile would otherwise go unseen until the alarm failed to come."""
        ruling = self._runtime.intake.recorder.ruling
        if self._config.triggers and (devices := self._store.devices.all()):
            used = [each for plan in set(map(ruling.plan, devices)) for each in plan.triggers.values()]
            for trigger in self._config.triggers:
                if trigger not in used:
                    log.warning(f"trigger {trigger.name} applies to no device", devices=trigger.devices)

    def _record_health(self) -> None:
        """For `status`, which runs in another process."""
        for (heading, name), part in self._parts.items():
            if self._store.health.get(key := f"{heading} {name}") != part.worker.health:
                with self._store.transaction():
                    self._store.health.put(key, part.worker.health)

    def _read_files_again(self) -> None:
        self._config_edits.tell_again()
        self._device_edits.tell_again()

    async def _reload(self) -> None:
        try:
            config = configuration.load(self._config.path)
            for key in ("site", "database"):
                if getattr(config, key) != getattr(self._config, key):
                    raise UserError(f"{config.path}: {key}: a change needs a restart; restart, or change it back")
            built = parts.build(config, self._runtime, self._parts)
        except UserError as error:
            self._settle(CONFIG_ALERT, f"the old settings stay: {error}")
            return
        self._settle(CONFIG_ALERT, None)
        if config != self._config:
            self._store.alerts.notices.follow(config.routes, self._clock.now())
            self._runtime.configure(config)
            self._config = config
            await self._swap(built)
            self._watch.configure(config)
            self._device_edits.tell_again()
            self._warn_of_idle_rules()
            log.info("config reloaded")

    def _apply_device_file(self) -> None:
        try:
            changes = device_file.sync(self._store, self._config, self._clock.now())
        except StorageError:
            raise
        except UserError as error:
            self._settle(device_file.ALERT, f"the device table stays as it was: {error}")
            return
        self._settle(device_file.ALERT, None)
        if changes:
            log.info("device file applied", rows_changed=len(changes))

    def _settle(self, rule: str, problem: str | None) -> None:
        """Keeps a file's alert open for as long as the file is refused, and its message current."""
        alerts, now = self._store.alerts, self._clock.now()
        with self._store.transaction():
            if (alert := alerts.find(rule)) and alert.message != problem:
                alerts.close(alert, now, "the file was edited" if problem else "the file was accepted")
            if problem:
                alerts.open(rule, None, now, problem, severity="warning")

    async def _swap(self, built: dict[parts.Key, parts.Part]) -> None:
        """Inputs stop first, and each only between two commits."""
        old, self._parts = self._parts, built
        self._runtime.workers = [part.worker for part in built.values()]
        for key in reversed([key for key in self._tasks if built.get(key) is not old[key]]):
            task = self._tasks.pop(key)
            task.cancel()
            await asyncio.wait([task])
        for key, part in built.items():
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._work(part.worker))

    async def _work(self, worker: Worker) -> None:
        """A damaged page that one worker reads is no reason to stop the others."""
        while True:
            try:
                with self._store.database.errors_in_words():
                    await worker.run()
            except StorageError as error:
                worker.report(Health(False, str(error)))
                await asyncio.sleep(_RETRY_S)

    def _log_alerts(self) -> None:
        """Whichever process raised them."""
        alerts, self._alerts_logged = self._store.alerts.after(self._alerts_logged, 100_000)
        for alert in alerts:
            if alert["outcome"]:
                log.info(f"alert closed: {alert['outcome']}", rule=alert["rule"], name=alert["name"])
            elif alert["actions"]:
                log.info(f"alert acknowledged by {alert['actions'][-1]['by']}", rule=alert["rule"], name=alert["name"])
            else:
                log.warning(f"alert: {alert['message']}", rule=alert["rule"])
