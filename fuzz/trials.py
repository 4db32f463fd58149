"""Runs inputs and judges what comes of them.

An input is a byte that chooses the case, a byte of switches, and the content of the case's first file.
"""

import shutil
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import imfeed
from fuzz import guards
from imfeed import transforms as T
from imfeed.io.storage.cache import cache_folder

from support import write

PREFIX = 2
SEPARATOR = b"\n--next--\n"
"""Between the parts of a content that `pack` makes into a file."""


def is_about_data(error):
    return isinstance(error, imfeed.DataError | FileNotFoundError)


def is_worded(error):
    """Whether imfeed raised it on purpose. A place in the config before Python's own complaint is not enough."""
    frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
    on_purpose = frame.filename.startswith(imfeed.__path__[0]) and frame.line.startswith("raise")
    return is_about_data(error) or (isinstance(error, ValueError | TypeError) and on_purpose)


def read_all(dataset):
    """What a user can get out of a data set, in a form that compares."""
    seen = [dataset.classes, dataset.shape, [(image.shape, image.tobytes(), label) for image, label in dataset]]
    for last in (T.Resize((3, 5)), T.CenterCrop(4)) if len(dataset) else ():
        loader = imfeed.Loader(dataset, 2, transforms=[T.RandomHorizontalFlip(), last], shuffle=True, threads=0)
        seen += [(images.tobytes(), labels.tobytes()) for images, labels in loader]
    return seen


def load_and_read(path, on_error, **options):
    for dataset in imfeed.load(path, on_error=on_error, **options).values():
        read_all(dataset)
        if on_error == "skip":  # which lets a loader go on past the first bad sample
            list(imfeed.Loader(dataset, 2, transforms=[T.Resize((3, 5))], threads=0) if len(dataset) else ())


def read_folder(path, on_error):
    load_and_read(path.parent, on_error)


@dataclass(frozen=True)
class Case:
    files: dict[str, bytes]
    """By name. The first is the seed, and the others lie beside it unchanged."""
    use: Callable[[Path, str], object] = load_and_read
    """Takes the first file's path, and a value for on_error."""
    pack: Callable[[bytes], bytes] = bytes
    """Makes the file from its content. Fresh checksums let damage reach the parser behind them."""
    allows: Callable[[Exception], bool] = is_about_data


class Trials:
    def __init__(self, name, cases, folder, out):
        self.name, self.out, self._cases, self._folder = name, out, cases, folder
        self._runs, self._read, self._findings, self._start = 0, 0, set(), time.monotonic()
        for number, case in enumerate(cases):
            for file, content in case.files.items():
                write(folder / str(number) / file, content)

    def checked_seeds(self):
        """A seed that is itself refused would test little."""
        seeds = [bytes([number, 0]) + next(iter(case.files.values())) for number, case in enumerate(self._cases)]
        for seed in seeds:
            self._attempt(seed)
        self._start = time.monotonic()
        return seeds

    def run(self, data):
        if len(data) < PREFIX:
            return
        self._runs += 1
        write(self.out / "last", data)
        try:
            self._attempt(data)
            self._read += 1
        except (Exception, guards.Breach) as error:
            if isinstance(error, guards.Breach) or not self._cases[data[0] % len(self._cases)].allows(error):
                self._note(error, data)

    def report(self):
        """Whether anything was found."""
        counts = f"{self._runs} inputs in {time.monotonic() - self._start:.1f} s, {self._read} of them read"
        print(f"{self.name}: {counts}, {len(self._findings)} findings", flush=True)
        return bool(self._findings)

    def _attempt(self, data):
        number, switches = data[0] % len(self._cases), data[1]
        case = self._cases[number]
        path = self._folder / str(number) / next(iter(case.files))
        path.unlink()  # an earlier input may still be mapped
        write(path, case.pack(data[PREFIX:]))
        shutil.rmtree(cache_folder(), ignore_errors=True)
        guards.fence_at_end = bool(~switches & 6)
        with guards.time_limit():
            case.use(path, "skip" if switches & 1 else "raise")

    def _note(self, error, data):
        """Each place that fails is reported once."""
        frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(imfeed.__path__[0])] or frames
        place = type(error).__name__, own[-1].filename, own[-1].lineno
        if place not in self._findings:
            self._findings.add(place)
            saved = write(self.out / f"{self.name}-{len(self._findings)}", data)
            print(f"{saved}: {place[0]}: {str(error)[:300]!a}\n{''.join(traceback.format_list(own[-2:]))}", flush=True)
