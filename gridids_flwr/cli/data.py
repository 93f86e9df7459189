"""`gridids data fetch`, `check` and `generate`."""

from pathlib import Path
from typing import Annotated, Literal

from click import Choice
from typer import Argument, Option

from gridids_flwr.cli.arguments import between, given_keys, group, taking_keys
from gridids_flwr.data.sets.settings import SYNTHETIC, ColumnSettings
from gridids_flwr.errors import InputError, printable
from gridids_flwr.keys import own_keys

SUBSTATION = "demo-substation"
app = group(name="data", help="Fetch, check or generate data")


@app.command()
def fetch(
    name: Annotated[Literal["nsl-kdd", "msu-ornl"], Argument()],
    mirror: Annotated[
        str | None, Option(metavar="URL", help="Another address that has the same files")
    ] = None,
) -> None:
    """Download a public data set, and check its checksums"""
    from gridids_flwr.data.sets import catalogue, download

    address, files = download.listing(name)
    folder = catalogue.default_folder(name)
    fetched = download.fetch(mirror or address, files, folder)
    print(f"{folder}: all {len(files)} files match their checksums ({fetched} downloaded)")


@app.command(cls=taking_keys(own_keys(ColumnSettings)))
def check(
    file: Annotated[Path, Argument(help="A file, or a folder of them")],
) -> None:
    """Show how a table is understood, and whether a column gives the label away"""
    from gridids_flwr.presets import resolution
    from gridids_flwr.report import data_check

    config = resolution.resolve({"preset": "own-data", "data": file, **given_keys()})
    print(*map(printable, data_check.describe(config)), sep="\n")


@app.command()
def generate(
    name: Annotated[str, Argument(click_type=Choice([*SYNTHETIC, SUBSTATION]))],
    out: Annotated[Path, Option(help="The CSV file to write; for demo-substation, a folder")],
    rows: Annotated[int, Option(parser=between(0, 1e7, int))] = 2000,
    seed: Annotated[int, Option(parser=between(-1, 4e9, int))] = 0,
) -> None:
    """Write synthetic rows to a CSV file"""
    from gridids_flwr.data.sets import catalogue, demo_substation
    from gridids_flwr.files import write_atomically

    if out.exists():
        raise InputError(f"{out} exists; choose another --out")
    if name == SUBSTATION:
        for file, content in demo_substation.files(seed):
            write_atomically(out / file, content)
        print(
            f"Wrote synthetic messages to {out}: an hour at three substations in normal/, an hour "
            "with attacks at one in later/, and those attacks in events.csv"
        )
        return
    write_atomically(out, catalogue.generate_csv(name, rows, seed))
    print(f"Wrote {rows:,} synthetic rows to {out}")
