"""What the tests of logger files share."""

import tomllib

from tests.harness import DEVICES


def csv_input(extra="", file="log.csv", device='device = "logger"'):
    return f'[[input]]\ntype = "csv"\nname = "log"\nfile = "{file}"\n{device}\n{extra}\n'


def write(site, content, name="log.csv"):
    (file := site.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def append(site, text, name="log.csv"):
    with (site.folder / name).open("ab") as file:
        file.write(text.encode())


def import_(site, content, *options, zone="UTC", exit_code=0):
    file = write(site, content)
    return site.run("csv", "import", file, "--device", "logger", "--timezone", zone, *options, exit_code=exit_code)


def catch_up(site, exit_code=0):
    return site.run("csv", "import", "--input", "log", exit_code=exit_code)


def brief(site, *options):
    """Each reading as its time to the second, sensor, value and unit."""
    return [(each["time"][:19], each["sensor"], each["value"], each["unit"]) for each in site.readings(*options)]


def letters(site):
    return [(each["reason"], each["detail"].split(".csv, ")[-1]) for each in site.json("dead-letters", "list")]


def adopt(site, printed):
    """Puts a printed input into the config, and returns its settings."""
    block = printed[printed.index("[[input]]") :]
    site.configure(block, DEVICES)
    return tomllib.loads(block)["input"][0]
