"""`imfeed cache`: list and clear what imfeed keeps on disk."""

from pathlib import Path

import click

from imfeed.core.home import home
from imfeed.core.printing import counted, printable, size_text
from imfeed.formats.catalog.entries import ENTRIES
from imfeed.formats.catalog.places import download_folder
from imfeed.io.remote.address import Address, is_url
from imfeed.io.remote.copies import copies
from imfeed.io.storage.inventory import Item, items
from imfeed.io.storage.shard_cache import ShardCache


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """List or clear the decoded images, indexes, kernels and downloads under IMFEED_HOME."""
    if context.invoked_subcommand is None:
        context.invoke(list_all)


@cache.command("list")
def list_all() -> None:
    """Show each item's size, kind and source."""
    rows = [(item.size, item.kind, item.subject) for item in (*items(), *copies())]
    rows += [(size, "streamed", each.subject) for each in ShardCache.existing() if (size := each.bytes_kept())]
    rows += [(file.stat().st_size, "download", str(file)) for file in _downloads()]
    if kernels := _kernels():
        size = sum(file.stat().st_size for file in kernels)
        rows.append((size, "kernels", f"{len(kernels)} compiled for this machine"))
    width = max((len(kind) for _, kind, _ in rows), default=0)
    for size, kind, subject in rows:
        click.echo(printable(f"{size_text(size):>9}  {kind:<{width}}  {subject}"))
    click.echo(f"{size_text(sum(size for size, *_ in rows)):>9}  in all, in {home()}")


@cache.command()
@click.argument("text", required=False)
@click.option("--kernels", is_flag=True, help="Also remove compiled kernels.")
@click.option("--downloads", is_flag=True, help="Also remove the data sets that were downloaded into IMFEED_HOME.")
def clear(text: str | None, kernels: bool, downloads: bool) -> None:
    """Remove decoded images, indexes and streamed shards that are not in use, or those whose source contains TEXT.

    If TEXT is a URL, or the start of one, the files that were fetched from there are removed too.
    """
    by_url = is_url(text)
    text = str(Address.of(text)).rstrip("/") if is_url(text) else text
    spellings = [text, str(Path(text).absolute())] if text else [""]
    freed = []

    def remove(item: Item) -> bool:
        if removed := item.remove():
            freed.append(item.size)
        else:
            click.echo(f"Kept {item.path}, since another process is writing or holding it.")
        return removed

    for copy in copies() if downloads or by_url else ():
        if (text or "") in copy.subject and remove(copy):
            spellings.append(copy.path.name)
    for shards in ShardCache.existing():
        if (text or "") in shards.subject and (size := shards.clear()):
            freed.append(size)
    for item in items():
        if any(spelling in item.subject for spelling in spellings):
            remove(item)
    asked = [file for file in _downloads() if downloads and (text or "").lower() in str(file).lower()]
    for file in (*asked, *(_kernels() if kernels else ())):
        freed.append(file.stat().st_size)
        file.unlink()
    click.echo(f"Removed {counted(len(freed), 'item')}, {size_text(sum(freed))}.")


def _downloads() -> list[Path]:
    """Only files that can be downloaded again. The user may keep other data in the same folder."""
    files = {
        download_folder(entry, None) / download.name
        for entry in ENTRIES.values()
        for downloads in entry.splits.values()
        for download in downloads
    }
    return sorted(filter(Path.is_file, files))


def _kernels() -> list[Path]:
    return sorted((home() / "kernels").glob("*.bin"))
