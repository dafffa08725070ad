"""A site whose daemon serves HTTP, and a caller of it."""

import re
from contextlib import ExitStack, contextmanager

import requests

from gateway.model import Measurement
from tests.harness import FREEZER, FRIDGE, Site, free_port, is_listening, wait_for

PASSWORD = "correct horse"
TWO_SOURCES = f"""deviceid,name,displayname,partnumber,source,lat,long,appkey
{FREEZER},freezer,Walk-in freezer,lht65n,kitchen,42.5,-76.5,{"5A" * 16}
{FRIDGE},fridge,Milk fridge,lht65,cafe,42.6,-76.4,
"""


class Server:
    def __init__(self, site, settings="", table=TWO_SOURCES, **options):
        self.site, self.port = site, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        site.table.write_text(table)
        site.configure(f'[web]\nlisten = "127.0.0.1:{self.port}"\n{settings}')
        self.jwt = self.token("tester")
        site.start(**options).open()
        wait_for(lambda: is_listening(self.port))

    def token(self, name, *options):
        return self.site.run("token", "create", name, *options).stdout.strip()

    def user(self, name, *options):
        """Adds one, and returns a session of theirs."""
        self.site.run("users", "add", name, "--password-stdin", *options, stdin=f"{PASSWORD}\n")
        return self.login(name).json()["session"]

    def login(self, name, password=PASSWORD):
        return self.ask("POST", "/api/login", {}, json={"username": name, "password": password})

    def ask(self, method, path, headers=None, **options):
        headers = bearer(self.jwt) if headers is None else headers
        return requests.request(method, self.url + path, headers=headers, allow_redirects=False, timeout=60, **options)

    def get(self, path, headers=None, **query):
        return self.ask("GET", path, headers, params=query)

    def pipe(self, *stages, headers=None, **top):
        return self.ask("POST", "/api/transform/pipe", headers, json={"stages": stages, **top})

    def rows(self, *stages, **top):
        reply = self.pipe(*stages, **top)
        assert reply.status_code == reply.json()["status"] == 200, reply.text
        return [(row["date"], *row["value"]) for row in reply.json()["result"]["values"]]

    def pages(self, path, headers=None):
        while path:
            reply = self.get(path, headers)
            assert reply.status_code == 200, reply.text
            yield reply.json()
            path = reply.links.get("next", {}).get("url")

    def record(self, name, rows, source="lab", units=None):
        """Stores (time, {sensor: value}) rows. A device that is new is put in `source`."""
        store = self.site.store
        with store.transaction():
            if not (device := store.devices.named(name)):
                device = store.devices.add(name, re.sub(r"\W", "_", name), 0)
                device.columns |= {"source": source, "offline_after": "off"}
                store.devices.save(device)
            fitting = store.devices.fittings_of(device)[-1]
            for time, values in rows:
                for sensor, value in values.items():
                    store.readings.add(fitting, time, [Measurement(sensor, value, (units or {}).get(sensor))])


@contextmanager
def serving(tmp_path_factory):
    """For all the tests of a module. None of them may cause a traceback."""
    with ExitStack() as exits:
        server = Server(Site(tmp_path_factory.mktemp("web"), exits))
        yield server
        server.site.stop()
        assert "Traceback" not in server.site.logged()


def stage(action, **params):
    return {"action": action, "params": params}


def history(id_, start=0, end=2**42, source="lab", **params):
    return stage("historical", source=source, id=id_, start=start, end=end, **params)


def aggregate(operation, dimension=0, **params):
    return stage("transform_aggregation", operation=operation, dimension=dimension, **params)


def numbers(*points, sensor="x"):
    return [(time, {sensor: value}) for time, value in points]


def bearer(jwt):
    return {"Authorization": f"Bearer {jwt}"}
