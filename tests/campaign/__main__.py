import json
import shutil
import sys
import tempfile
from pathlib import Path

import click

from tests.campaign.faults import plan
from tests.campaign.run import EARLY_ACK, run


@click.command()
@click.option("--faults", default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--early-ack", is_flag=True, help="Patch the daemon to acknowledge before it commits. This must fail.")
def main(faults, seed, early_ack):
    """Run the fault campaign. The files of one that fails are kept."""
    folder = Path(tempfile.mkdtemp(prefix="rimegate-campaign-"))
    click.echo(f"Working in {folder}", err=True)
    report = run(folder, plan(faults, seed), seed, EARLY_ACK if early_ack else None)
    click.echo(json.dumps(report.figures, indent=2))
    if report.failures:
        sys.exit("\n".join(["FAILED", *report.failures]))
    shutil.rmtree(folder)
    click.echo("Passed.")


main()
