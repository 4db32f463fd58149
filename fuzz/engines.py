"""Where inputs come from: seeded mutations alone, or those and libFuzzer's, guided by coverage."""

import os
import random
import shutil
import signal
import time

from fuzz.mutations import mutated
from fuzz.trials import PREFIX


def blind(trials, runs, seed):
    rng, seeds = random.Random(seed), trials.checked_seeds()
    for run in range(runs):
        trials.run(_varied(seeds[run % len(seeds)], rng))


def guided(trials, seconds, seed, scratch):
    """It ends the process, since libFuzzer never returns."""
    import atheris

    corpus, seeds = scratch / "corpus", trials.checked_seeds()
    corpus.mkdir()
    for number, content in enumerate(seeds):
        (corpus / str(number)).write_bytes(content)
    end = time.monotonic() + seconds

    stops = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stops.append(True))

    def run(data):
        trials.run(data)
        if stops or time.monotonic() > end:
            failed = trials.report()
            shutil.rmtree(scratch)
            os._exit(failed)

    def mutate(data, most, seed):
        rng = random.Random(seed)
        if rng.random() < 0.3:  # most of the corpus soon fails early, and hides what lies behind
            data = rng.choice(seeds)
        if rng.random() < 0.7:
            return _varied(data, rng)[:most]
        return data[:PREFIX] + atheris.Mutate(data[PREFIX:] or b"\0", most - PREFIX)

    flags = f"-seed={seed} -max_len={6000 + max(map(len, seeds))} -verbosity=0 -handle_int=0 -handle_term=0".split()
    atheris.Setup(["fuzz", str(corpus), *flags, f"-artifact_prefix={trials.out}/"], run, custom_mutator=mutate)
    atheris.Fuzz()


def _varied(data, rng):
    return data[:1] + rng.randbytes(1) + mutated(data[PREFIX:], rng)
