"""`gridids run`, `compare` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gridids_flwr.cli.arguments import between, given_keys, group, taking_keys
from gridids_flwr.config import KEYS

_PRESET_HELP = (
    "demo (the default), demo-gossip, hfed-ids, hfed-ids-paper, gossip, gossip-paper, own-data, "
    "or a TOML file"
)


app = group()


@app.command(cls=taking_keys(KEYS))
def run(
    preset: Annotated[str | None, Argument(help=_PRESET_HELP)] = None,
) -> None:
    """Train one federation in simulation"""
    from gridids_flwr.presets import resolution

    config = resolution.resolve(given_keys(preset))
    from simulations import launcher

    launcher.launch(config)


@app.command(cls=taking_keys([key for key in KEYS if key not in ("out", "resume")]))
def compare(
    vary: Annotated[list[str], Option(metavar="KEY=A,B", help="A key and its values")],
    out: Annotated[Path, Option(help="The comparison's folder")],
    preset: Annotated[str | None, Argument(help=_PRESET_HELP)] = None,
    seeds: Annotated[
        int, Option(parser=between(0, 1001, int), help="Seeds, counted from --seed")
    ] = 3,
    target: Annotated[
        float | None,
        Option(parser=between(0, 1), help="The accuracy for rounds and bytes to target"),
    ] = None,
) -> int:
    """Run every combination of some keys over several seeds"""
    from simulations import grid

    plan = grid.plan(given_keys(preset), vary, seeds)
    from simulations import comparison

    return comparison.compare(plan, out.resolve(), target)


@app.command()
def reproduce(
    paper: Annotated[Literal["hfed-ids", "gossip"], Argument()],
    out: Annotated[Path, Option(help="The reproduction's folder")],
    quick: Annotated[
        bool, Option("--quick", help="Fewer rounds and files; the report says what was cut")
    ] = False,
    data: Annotated[str | None, Option(help="The data set's file or folder")] = None,
    engine: Annotated[Literal["ray", "local"], Option()] = "ray",
) -> int:
    """Rebuild a paper's tables and figures, and judge its claims"""
    from simulations import papers

    given = {"data": data, "engine": engine}
    return papers.reproduce(paper, given, out.resolve(), quick=quick)
