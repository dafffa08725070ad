"""A file that is rotated after a poll has listed it, and before it is opened."""

import pytest

from gateway.csv_import.following import Follower
from gateway.csv_import.importer import Importer
from tests.loggers import append, csv_input, write
from tests.test_csv_following import HEADER, rows


@pytest.mark.parametrize("was_read_before", [False, True])
def test_its_rows_are_stored_in_order(site, was_read_before):
    site.configure(csv_input(file="log*.csv"))
    settings = site.open().settings.inputs["log"]
    follower, importer = Follower(settings), Importer(site.store, site.settings, "log", settings, followed=True)

    def poll(meanwhile=None):
        for step in follower.poll(site.store.checkpoints.of("log"), None, site.clock.now()):
            importer.commit(step, site.intake.recorder, site.clock.now())
            meanwhile = meanwhile and meanwhile()

    def rotate():
        (site.folder / "log.csv").rename(site.folder / "log2.csv")
        write(site, HEADER + rows([4, 5]))

    write(site, HEADER + rows([0]), "log-1.csv")
    write(site, HEADER)
    if was_read_before:
        poll()
    append(site, rows([1]), "log-1.csv")
    append(site, rows([2, 3]))
    poll(rotate)
    poll()
    assert [each["value"] for each in site.store.readings.after(0, 100)[0]] == list(range(6))
