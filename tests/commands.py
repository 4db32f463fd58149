"""Runs the `imfeed` command in this process."""

from click.testing import CliRunner

from imfeed.tools.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
