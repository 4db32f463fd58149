"""`imfeed check`: the audit."""

import json
from pathlib import Path

import click

from imfeed.core.home import atomic_write
from imfeed.core.printing import printable
from imfeed.tools.cli.opened import Opened, open_with_train
from imfeed.tools.cli.source_options import takes_source

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@takes_source(configs=True, opener=open_with_train)
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--html", "page", type=_FILE, help="Write a page that shows the suspect images.")
def check(data: Opened, as_json: bool, page: Path | None) -> None:
    """Find leaks, duplicates, unreadable files, bad annotations and other faults.

    The exit code is 1 if a split has duplicates in train, or if any image or target cannot be read. With --split, that
    split and train are checked. Several files or folders are assigned to splits by their names.
    """
    from imfeed.tools.audit.checking import check_splits  # the other commands need not wait for its import

    if page and page.suffix.lower() not in (".html", ".htm") and page.exists():
        raise click.BadParameter(
            f"{printable(page)} exists and is not a page. Name an .html file.", param_hint="--html"
        )
    report = check_splits(data.splits, data.config)
    click.echo(json.dumps({"source": data.name, **report.to_dict()}, indent=2) if as_json else str(report))
    if page:
        with atomic_write(page.resolve()) as file:
            file.write(report.to_html().encode())
        click.echo(f"Wrote {printable(page)}", err=True)
    if not report.ok:
        raise click.exceptions.Exit(1)
