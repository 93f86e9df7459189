"""`gridids provision` and `node`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gridids_flwr.cli.arguments import group

app = group()


@app.command()
def provision(
    fleet: Annotated[Path, Argument(metavar="FLEET.toml")],
    out: Annotated[Path, Option(help="The fleet's folder; run again to add boxes")],
    renew: Annotated[
        list[str] | None, Option(metavar="NAME", help="Give a box a new key and certificate")
    ] = None,
    revoke: Annotated[list[str] | None, Option(metavar="NAME", help="Shut a box out")] = None,
) -> None:
    """Turn a fleet file into a folder for each box"""
    from gridids_flwr.fleet import provisioning

    for line in provisioning.provision(fleet, out, renew=renew or (), revoke=revoke or ()):
        print(line)


@app.command()
def node(
    box: Annotated[Path, Argument(metavar="DIR/NAME")],
    stay: Annotated[
        bool, Option("--stay", help="Keep serving after training, until SIGTERM")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Only ask the running node for its health")
    ] = False,
    in_compose: Annotated[
        bool,
        Option("--in-compose", help="Reach other boxes by their names, as in the compose file"),
    ] = False,
) -> None:
    """Play one box of a fleet: cloud, edge, meter or peer"""
    from gridids_flwr.fleet import monitor

    if check:
        monitor.check_health(box)
        return
    os.environ["GRPC_VERBOSITY"] = "INFO"  # at which it tells of refused certificates
    try:
        from gridids_flwr.fleet import node

        node.serve(box.resolve(), stay=stay, in_compose=in_compose)
    except KeyboardInterrupt:  # every finished round is on disk
        monitor.log("stopped")
