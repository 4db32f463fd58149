"""Where inputs come from: seeded mutations alone, or those and libFuzzer's, guided by coverage."""

import os
import random
import signal
import time

from fuzz.mutations import mutated
from fuzz.trials import PREFIX


def blind(trials, seeds, runs, seed):
    rng = random.Random(seed)
    for run in range(runs):
        trials.run(_varied(seeds[run % len(seeds)], rng))


def guided(trials, seeds, seconds, seed, scratch):
    """Whether anything was found. It runs in a child process, since libFuzzer never returns."""
    import atheris

    if child := os.fork():
        return bool(os.waitpid(child, 0)[1])
    corpus = scratch / f"{trials.name}-corpus"
    corpus.mkdir()
    for number, content in enumerate(seeds):
        (corpus / str(number)).write_bytes(content)
    end = time.process_time() + seconds

    stops = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stops.append(True))

    def run(data):
        trials.run(data)
        if stops or time.process_time() > end:
            os._exit(trials.report())

    def mutate(data, most, seed):
        rng = random.Random(seed)
        if rng.random() < 0.3:  # most of the corpus soon fails early, and hides what lies behind
            data = rng.choice(seeds)
        if rng.random() < 0.7:
            return _varied(data, rng)[:most]
        return data[:PREFIX] + atheris.Mutate(data[PREFIX:] or b"\0", most - PREFIX)

    flags = f"-seed={seed} -max_len={6000 + max(map(len, seeds))} -verbosity=0 -handle_int=0 -handle_term=0".split()
    atheris.Setup(["fuzz", str(corpus), *flags, f"-artifact_prefix={trials.out}/"], run, custom_mutator=mutate)
    return atheris.Fuzz()


def _varied(data, rng):
    return data[:1] + rng.randbytes(1) + mutated(data[PREFIX:], rng)
