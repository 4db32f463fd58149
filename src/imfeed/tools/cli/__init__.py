"""The `imfeed` command."""

import warnings
from typing import Any

import click

import imfeed
from imfeed.core.printing import printable
from imfeed.tools.cli import (
    bench_command,
    cache_command,
    check_command,
    demo_command,
    download_command,
    info_command,
    pack_command,
    show_command,
)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Errors and warnings that are the user's to fix are printed as their message alone."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {printable(message)}", err=True)
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise
            except (imfeed.DataError, OSError, ValueError, TypeError, ImportError) as error:
                raise click.ClickException("\n".join(map(printable, str(error).splitlines()))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(imfeed.__version__, prog_name="imfeed")
def main() -> None:
    """Turn the image data sets you already have into training batches.

    SOURCE is a name (such as shapes, mnist or cifar10), a file, a folder, a glob, a URL or several files.
    info, show, bench and check also take a config.
    """


for _command in (
    demo_command.demo,
    info_command.info,
    show_command.show,
    bench_command.bench,
    check_command.check,
    pack_command.pack,
    download_command.download,
    cache_command.cache,
):
    main.add_command(_command)
