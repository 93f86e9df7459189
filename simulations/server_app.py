"""The ServerApp, for `flwr run`."""

from contextlib import nullcontext

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from gridids_flwr.errors import RunError
from gridids_flwr.presets import resolution
from gridids_flwr.transport import flower_internals
from gridids_flwr.transport.sites import find_owners
from simulations import launcher, remote

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    flower_internals.poll_quickly(grid)
    try:
        config = resolution.resolve(context.run_config)
        if owners := find_owners(grid, config.federation.sites):
            remote.launch(config, grid, owners)
        else:
            launcher.launch(
                config,
                launcher.engine
                if config.hosting.engine == "local"
                else lambda _: nullcontext(grid),
            )
    except RunError as error:
        # `flwr run` exits with 0 whatever happens, so this line is all that the user gets.
        print(f"gridids: {error}", flush=True)
        raise RunError(str(error)) from None
