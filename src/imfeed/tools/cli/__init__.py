"""The `imfeed` command."""

import warnings
from typing import Any

import click

import imfeed
from imfeed.core.printing import printable
from imfeed.tools.cli.bench_command import bench
from imfeed.tools.cli.cache_command import cache
from imfeed.tools.cli.check_command import check
from imfeed.tools.cli.demo_command import demo
from imfeed.tools.cli.download_command import download
from imfeed.tools.cli.index_command import index
from imfeed.tools.cli.info_command import info
from imfeed.tools.cli.pack_command import pack
from imfeed.tools.cli.show_command import show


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


@click.group(
    cls=_Commands,
    commands=[bench, cache, check, demo, download, index, info, pack, show],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(imfeed.__version__, prog_name="imfeed")
def main() -> None:
    """Turn the image data sets you already have into training batches.

    SOURCE is a name (such as shapes, mnist or cifar10), a file, a folder, a glob, a URL or several files.
    info, show, bench and check also take a config.
    """
