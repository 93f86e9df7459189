"""`gridids data fetch`, `check` and `generate`."""

from pathlib import Path

from gridids_flwr.cli.arguments import Commands, Options, add_keys, between, command, given_keys
from gridids_flwr.config import KEYS, SYNTHETIC
from gridids_flwr.errors import InputError, printable

_TABLE_KEYS = ("label", "normal", "ignore", "keep", "site-column")


def add_commands(commands: Commands) -> None:
    data = commands.add_parser("data", help="Fetch, check or generate data").add_subparsers(
        metavar="COMMAND", required=True
    )
    parser = command(data, "fetch", fetch)
    parser.add_argument("name", choices=("nsl-kdd", "msu-ornl"))
    parser.add_argument("--mirror", metavar="URL", help="Another address that has the same files")

    parser = command(data, "check", check)
    parser.add_argument("file", type=Path, help="A file, or a folder of them")
    add_keys(parser, without=[key for key in KEYS if key not in _TABLE_KEYS])

    parser = command(data, "generate", generate)
    parser.add_argument("name", choices=SYNTHETIC)
    parser.add_argument("--rows", type=between(0, 1e7, int), default=2000)
    parser.add_argument("--seed", type=between(-1, 4e9, int), default=0)
    parser.add_argument("--out", type=Path, required=True, help="The CSV file to write")


def fetch(options: Options) -> None:
    """Download a public data set, and check its checksums"""
    from gridids_flwr.data.sets import catalogue, download

    address, files = download.listing(options.name)
    folder = catalogue.default_folder(options.name)
    fetched = download.fetch(options.mirror or address, files, folder)
    print(f"{folder}: all {len(files)} files match their checksums ({fetched} downloaded)")


def check(options: Options) -> None:
    """Show how a table is understood, and whether a column gives the label away"""
    from gridids_flwr.report import data_check
    from simulations import settings

    config = settings.resolve({"preset": "own-data", "data": options.file, **given_keys(options)})
    print(*map(printable, data_check.describe(config)), sep="\n")


def generate(options: Options) -> None:
    """Write synthetic rows to a CSV file"""
    from gridids_flwr.data.sets import catalogue
    from gridids_flwr.files import write_atomically

    if options.out.exists():
        raise InputError(f"{options.out} exists; choose another --out")
    write_atomically(options.out, catalogue.generate_csv(options.name, options.rows, options.seed))
    print(f"Wrote {options.rows:,} synthetic rows to {options.out}")
