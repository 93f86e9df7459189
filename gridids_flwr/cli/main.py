"""The entry point: parse, run one command, and turn failures into one line and an exit status."""

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

import click
import typer

from gridids_flwr import __version__, plugins
from gridids_flwr.cli import data, detecting, fleet, training
from gridids_flwr.cli.arguments import close_output, group, say
from gridids_flwr.data.reading.no_pandas import hide_pandas
from gridids_flwr.errors import OUT_OF_MEMORY, RunError, unknown


def build_command() -> click.Command:
    app = group(
        help="Federated intrusion detection for power grids.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in (training, data, detecting, fleet):
        app.add_typer(module.app)
    version = click.version_option(__version__, message="gridids %(version)s")
    return version(typer.main.get_command(app))


def _usage(error: click.UsageError) -> str:
    """One line, with the nearest valid option."""
    if isinstance(error, click.NoSuchOption) and error.ctx:
        flags = (flag for option in error.ctx.command.get_params(error.ctx) for flag in option.opts)
        return str(unknown("option", error.option_name, [f for f in flags if f[:2] == "--"]))
    command = error.ctx.command_path if error.ctx else "gridids"
    return f"{' '.join(error.format_message().split()).rstrip('.')}; see `{command} --help`"


def _interrupt(number: int, frame: FrameType | None) -> None:
    for kind in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # let the clean-up finish
        signal.signal(kind, signal.SIG_IGN)
    raise KeyboardInterrupt


def _interrupt_again(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised inside a destructor, so raise this one again."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05)


def run(arguments: Sequence[str]) -> int:
    try:
        command = build_command()
        with command.make_context("gridids", list(arguments)) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        say(_usage(error))
        return 2
    except RunError as error:
        say(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except MemoryError:
        say(OUT_OF_MEMORY)
        return 1
    except BrokenPipeError:
        close_output()
        say("stopped early, because standard output was closed")
        return 1
    except Exception as error:
        if in_plugin := plugins.blame(error):
            say(in_plugin)
        elif isinstance(error, ModuleNotFoundError):  # as where only the detector is installed
            say(f"this command needs {error.name}; install GridIDS with its dependencies")
        else:
            raise
        return 1


def main() -> None:
    # Many small products, often on several threads: BLAS's own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.unraisablehook = _interrupt_again
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _interrupt)
    if sys.argv[1:2] == ["detect"]:
        hide_pandas()
    status = run(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # all is written, and taking TensorFlow apart would cost a second
