"""One rank under torchrun. Two ranks run every check and are then killed; three go on from there."""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from common import assert_same, make, run

EARLY = make(4, to="torch")  # made before there is a process group
dist.init_process_group("gloo")
RANK, WORLD = dist.get_rank(), dist.get_world_size()


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 50))


def trained(model, batches):
    for images, labels in batches:
        model.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.1 * weights.grad
    return list(model.parameters())


def epochs(loader, count):
    return [loader.batch(epoch, step) for epoch in range(count) for step in range(len(loader))]


def alone(**options):
    return make(8, to="torch", world_size=1, **options)


def ddp_reaches_the_weights_of_one_rank():
    together = trained(nn.parallel.DistributedDataParallel(new_model()), itertools.chain(EARLY, EARLY))
    torch.testing.assert_close(together, trained(new_model(), epochs(alone(), 2)))
    assert not torch.allclose(together[0], next(new_model().parameters()), atol=1e-3)


@torch.no_grad()
def evaluation_counts_and_scores_as_on_one_rank():
    def totals(**options):
        model, sums = new_model().double(), torch.zeros(3, dtype=torch.float64)
        for images, labels, mask in make(4, count=49, to="torch", fields=("image", "label", "mask"), **options):
            losses = nn.functional.cross_entropy(model(images.double()), labels, reduction="none")
            step = torch.stack([mask.sum(), labels[mask].sum(), losses[mask].sum()])
            if "world_size" not in options:
                dist.all_reduce(step)  # at every step, so that unequal step counts would fail
            sums += step
        return sums

    expected = totals(world_size=1)
    assert expected[:2].tolist() == [49, sum(range(49))]
    for pad_last in (False, True):
        torch.testing.assert_close(totals(pad_last=pad_last), expected)


def lightning_fits_validates_and_resumes():
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.trained, self.validated = new_model(), [], []

        def training_step(self, batch):
            self.trained.append(batch)
            return nn.functional.cross_entropy(self.model(batch.image), batch.label)

        def validation_step(self, batch):
            self.validated.append(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def trainer(count, *callbacks):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        return lightning.Trainer(
            accelerator="cpu",
            devices=WORLD,
            strategy="ddp",
            max_epochs=count,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )

    whole, valid = Module(), make(4, count=19, to="torch", shuffle=False, transforms=[])
    first = trainer(2, ModelCheckpoint("lightning", "{step}", every_n_train_steps=3, save_top_k=-1))
    first.fit(whole, make(4, to="torch"), valid)
    first.save_checkpoint("lightning/end.ckpt")
    expected, once = epochs(make(4, to="torch"), 3), epochs(valid, 1)
    assert_same(whole.trained, expected[:14])
    assert_same(whole.validated, once[:2] + once * 2)
    torch.testing.assert_close(list(whole.parameters()), trained(new_model(), epochs(alone(), 2)))

    checked = Module()
    trainer(1).validate(checked, valid, verbose=False)
    assert_same(checked.validated, once)

    for name, step in (("step=3", 3), ("step=9", 9), ("end", 14)):
        resumed = Module()
        trainer(3).fit(resumed, make(4, to="torch"), ckpt_path=f"lightning/{name}.ckpt")
        assert_same(resumed.trained, expected[step:])
        torch.testing.assert_close(list(resumed.parameters()), trained(new_model(), epochs(alone(), 3)))


def accelerate_trains_gathers_and_resumes():
    from accelerate import Accelerator

    def prepared():
        accelerator = Accelerator(cpu=True)
        given = make(4, to="torch", device=accelerator.device)
        model, loader = accelerator.prepare(new_model(), given)
        assert loader is given
        accelerator.register_for_checkpointing(loader)
        return accelerator, model, loader

    accelerator, model, loader = prepared()
    trained(model, itertools.islice(loader, 3))
    accelerator.save_state("accelerate")
    accelerator.wait_for_everyone()
    accelerator, model, loader = prepared()
    accelerator.load_state("accelerate")
    torch.testing.assert_close(trained(model, loader), trained(new_model(), alone()))

    padded = make(4, count=43, to="torch", pad_last=True, fields=("label", "mask"))
    gathered = [labels[mask] for labels, mask in map(accelerator.gather, padded)]
    assert sorted(torch.cat(gathered).tolist()) == list(range(43))

    class Wrapper(torch.utils.data.IterableDataset):
        def __init__(self, **options):
            self.loader = make(8, count=48, to="torch", fields="label", **options)

        def __iter__(self):
            return (label for batch in self.loader for label in batch.label)

    # Accelerate deals out what rank 0 reads, so a wrapped loader must not deal as well.
    for options, count in (({"world_size": 1}, 48), ({}, 24)):
        wrapped = accelerator.prepare(torch.utils.data.DataLoader(Wrapper(**options), 4))
        assert len(torch.cat([accelerator.gather(labels) for labels in wrapped]).unique()) == count


def die_in_mid_epoch():
    loaders = [make(12 // WORLD, shuffle=shuffle) for shuffle in (True, "blocks")]
    streams = [loader.forever() for loader in loaders]
    for _ in range(7):
        list(map(next, streams))
    if RANK == 0:
        Path("states.json").write_text(json.dumps([loader.state_dict() for loader in loaders]))
    dist.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


def a_killed_run_goes_on_with_the_batches_it_would_have_had():
    for shuffle, state in zip((True, "blocks"), json.loads(Path(sys.argv[1]).read_text()), strict=True):
        loader = make(12 // WORLD, shuffle=shuffle, to="torch")
        loader.load_state_dict(state)
        ranks = [None] * WORLD
        dist.all_gather_object(ranks, [*loader, *loader])
        found = [[torch.cat(values) for values in zip(*step, strict=True)] for step in zip(*ranks, strict=True)]
        expected = epochs(make(12, shuffle=shuffle, to="torch", world_size=1), 3)[7:]
        # The last two steps of an epoch are evened out, since 2 samples would leave one of 3 ranks empty.
        assert_same(found[:1] + found[3:6], expected[:1] + expected[3:6])
        assert_same(*([map(torch.cat, zip(*steps, strict=True))] for steps in (found, expected)))


if WORLD == 2:
    run(
        [
            ddp_reaches_the_weights_of_one_rank,
            evaluation_counts_and_scores_as_on_one_rank,
            lightning_fits_validates_and_resumes,
            accelerate_trains_gathers_and_resumes,
        ],
        f"2-{RANK}.json",
    )
    dist.barrier()
    die_in_mid_epoch()
run(
    [evaluation_counts_and_scores_as_on_one_rank, a_killed_run_goes_on_with_the_batches_it_would_have_had],
    f"{WORLD}-{RANK}.json",
)
dist.destroy_process_group()
