"""The Hugging Face Trainer and Accelerate, on one process or on two under torchrun."""

import itertools
import os
import runpy
import sys
import warnings
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.state import AcceleratorState, GradientState
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

import imfeed
from imfeed import transforms as T

from common import PIXELS, make, run

sys.path.append(str(Path(__file__).parents[3]))
from manual import PROJECT, run_example

os.environ["ACCELERATE_USE_CPU"] = "1"
RANK, WORLD = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
BATCH = 8 // WORLD
Trainer = imfeed.for_transformers(transformers.Trainer)


class Linear(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.seen = nn.Linear(192, 50), []

    def forward(self, pixel_values, labels=None):
        logits = self.layer(pixel_values.flatten(1))
        if labels is None:
            return {"logits": logits}
        self.seen += [(pixel_values.clone(), labels.clone())] * self.training
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def new_trainer(name, train=None, metrics=None, **arguments):
    usual = {"use_cpu": True, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "disable_tqdm": True}
    arguments = transformers.TrainingArguments(name, **usual | {"ddp_find_unused_parameters": False} | arguments)
    return Trainer(Linear(), arguments, train_dataset=train, compute_metrics=metrics)


def epochs(loader, count):
    return [loader.batch(epoch, step) for epoch in range(count) for step in range(len(loader))]


def the_trainer_fits_and_resumes_anywhere():
    def fitted(name, checkpoint=None, seed=3, **arguments):
        arguments = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "save_steps": 1} | arguments
        trainer = new_trainer(name, make(BATCH, seed=seed), lr_scheduler_type="constant", **arguments)
        trainer.train(checkpoint)
        trainer.accelerator.wait_for_everyone()
        return trainer.model

    whole, expected, plain = fitted("whole"), epochs(make(BATCH, to="torch"), 2), Linear()
    torch.testing.assert_close(whole.seen, list(map(tuple, expected)))
    alone = epochs(make(8, to="torch", world_size=1), 2)
    for group in [alone[start + step : start + min(step + 2, 7)] for start in (0, 7) for step in range(0, 7, 2)]:
        plain.zero_grad()
        (sum(plain(*batch)["loss"] for batch in group) / len(group)).backward()
        torch.optim.SGD(plain.parameters(), 0.1).step()
    torch.testing.assert_close(whole.state_dict(), plain.state_dict())

    for updates, steps in ((1, 2), (4, 7), (7, 13)):
        resumed = fitted("resumed", f"whole/checkpoint-{updates}", seed=99)  # the checkpoint has the seed
        torch.testing.assert_close(resumed.seen, whole.seen[steps:])
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    torch.testing.assert_close(fitted("again", "whole/checkpoint-5", ignore_data_skip=True).seen[:6], whole.seen[7:13])
    with pytest.raises(ValueError, match=r"16 samples into epoch 0, but .* means 8 into"):
        fitted("other", "whole/checkpoint-1", gradient_accumulation_steps=1)
    with pytest.raises(ValueError, match=r"0 samples into epoch 1, but .* means 0 into epoch 2"):
        fitted("other", "whole/checkpoint-4", gradient_accumulation_steps=4)
    with pytest.raises(ValueError, match="49"):
        new_trainer("other", make(BATCH, count=49)).train("whole/checkpoint-1")


def the_trainer_scores_each_sample_once():
    def counted(result):
        return {"ids": sorted(result.label_ids.tolist())}

    with torch.no_grad():
        logits = Linear()(torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255)["logits"]
    trainer = new_trainer("scores", metrics=counted, logging_strategy="no")
    for count, batch_size in ((1, 4), (17, 4), (16, 4), (27, 5)):
        loader = make(batch_size, count, shuffle=False, transforms=[])
        result = trainer.predict(loader)
        np.testing.assert_allclose(result.predictions, logits[:count], atol=1e-5)
        assert result.label_ids.tolist() == result.metrics["test_ids"] == list(range(count))
        assert trainer.evaluate({"a": loader.replace(shuffle=True)})["eval_a_ids"] == list(range(count))
    for count in (20, 24):  # no rank's step is partly repeats, so the mean of the steps' losses is exact
        loss = trainer.evaluate(make(4, count, shuffle=False, transforms=[]))["eval_loss"]
        assert loss == pytest.approx(nn.functional.cross_entropy(logits[:count], torch.arange(count)).item(), 1e-5)
    unlabelled = trainer.predict(imfeed.Loader(imfeed.from_arrays(PIXELS), 7))
    np.testing.assert_allclose(unlabelled.predictions, logits, atol=1e-5)
    assert unlabelled.label_ids is None


def the_trainer_scores_every_object():
    class Detector(Linear):
        def forward(self, pixel_values, labels):
            return {"loss": pixel_values.mean(), "logits": pixel_values[:, 0, 0]}

    def boxes(result):
        return {"boxes": [len(sample["boxes"]) for batch in result.label_ids for sample in batch]}

    rows = [{"boxes": [[0, 0, 4, 4]] * count, "labels": [0] * count} for count in range(5)]
    data = imfeed.from_arrays(PIXELS[:5]).with_fields(objects=imfeed.fields.Objects(rows, ["a"]))
    loader = imfeed.Loader(data, 2, fields={"pixel_values": "image", "labels": "objects"})
    trainer = Trainer(Detector(), new_trainer("objects", eval_do_concat_batches=False).args, compute_metrics=boxes)
    assert trainer.evaluate(loader)["eval_boxes"] == [0, 1, 2, 3, 4]


def the_trainer_is_told_what_does_not_count():
    for options, message in (
        ({}, "Leave out shuffle"),
        ({"shuffle": False, "fields": ("image", "id")}, "fields as a dict"),
        ({"shuffle": False, "fields": {"pixel_values": "image", "mask": "mask"}, "pad_last": True}, "pad_last"),
        ({"shuffle": False, "rank": 0, "world_size": 3}, "3 rank"),
    ):
        with pytest.raises(ValueError, match=message):
            new_trainer("refused").predict(make(4, **options))
    trainer = new_trainer("warned", per_device_eval_batch_size=3)
    with pytest.warns(UserWarning, match="per_device_eval_batch_size is 3, but"):
        trainer.evaluate(make(4))
    with warnings.catch_warnings(action="error"):
        trainer.evaluate(make(5))
    trainer.data_collator = print
    with pytest.warns(UserWarning, match="data_collator"):
        trainer.evaluate(make(5))
    for rank in range(WORLD):
        Path(f"broken{RANK}").mkdir(exist_ok=True)
        Image.fromarray(PIXELS[0]).save(good := Path(f"broken{RANK}/{rank}a.png"))
        Path(f"broken{RANK}/{rank}b.png").write_bytes(good.read_bytes()[:70])
    with pytest.warns(imfeed.DataWarning) as caught:
        new_trainer("skipped").predict(imfeed.Loader(imfeed.load(f"broken{RANK}", "train", on_error="skip"), 2))
    assert any("1 sample(s) are those of stand-ins" in str(each.message) for each in caught)

    class Balanced(Trainer):
        def _get_train_sampler(self, *_):
            raise AssertionError

    surprised = Balanced(Linear(), trainer.args, train_dataset=make(8, shuffle=False, transforms=[T.MixUp()]))
    surprised.model.config = transformers.ViTConfig()
    with pytest.warns(UserWarning, match="shuffles a data set|_get_train_sampler|binary cross-entropy") as caught:
        surprised.get_train_dataloader()
    assert len(caught) == 3
    plain = transformers.Trainer(Linear(), trainer.args)
    with pytest.raises(TypeError, match="for_transformers"):
        plain.evaluate(make(4))
    rows = [{"pixel_values": torch.zeros(192), "labels": 1}] * 6
    assert new_trainer("rows").predict(rows).predictions.shape == (6, 50)


def the_manual_and_the_example_train_a_vit():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=8, patch_size=4, num_labels=50, **sizes)
    )
    loaders = {"train_loader": make(2), "valid_loader": make(8, shuffle=False)}
    names = run_example("trainers", "for_transformers(", imfeed=imfeed, model=model, **loaders)
    assert names["scores"].shape == (50, 50)
    names["trainer"].accelerator.wait_for_everyone()
    resumed = Trainer(type(model)(model.config), names["arguments"], train_dataset=loaders["train_loader"])
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(resumed.model.state_dict(), model.state_dict())
    resumed.model.vit.layers[0].layernorm_before.weight.data.zero_()
    resumed.state.best_model_checkpoint = f"run/checkpoint-{resumed.state.global_step}"
    resumed._load_best_model()
    torch.testing.assert_close(resumed.model.state_dict(), model.state_dict())
    if RANK == 0:
        model.save_pretrained("small")
        transformers.ViTImageProcessor().save_pretrained("small")
        for number, image in enumerate(PIXELS):
            Path(f"photos/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image // 4 + number % 2 * np.uint8(190)).save(f"photos/{'ab'[number % 2]}/{number}.png")
    Accelerator().wait_for_everyone()
    sys.argv = ["", "photos", "--model=small", "--epochs=8", "--learning-rate=0.01"]
    with redirect_stdout(StringIO()) as output:
        runpy.run_path(str(PROJECT / "examples" / "vit_trainer.py"), run_name="__main__")
    assert RANK or output.getvalue().endswith("accuracy 100.0% on 10 held-out photos\n"), output.getvalue()


def new_accelerator(accumulated=1, **options):
    AcceleratorState._reset_state()
    GradientState._reset_state()
    return Accelerator(
        cpu=True, gradient_accumulation_steps=accumulated, dataloader_config=DataLoaderConfiguration(**options)
    )


def accelerate_gives_the_learning_rates_of_a_dataloader():
    def rates(make_loader, accumulated, **options):
        accelerator = new_accelerator(accumulated, **options)
        loader, model, seen = make_loader(accelerator), Linear(), []
        optimizer, total = torch.optim.SGD(model.parameters(), 1), 2 * -(-len(loader) // accumulated)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total)
        model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
        for images, labels in itertools.chain(loader, loader):
            with accelerator.accumulate(model):
                accelerator.backward(model(images, labels)["loss"])
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            seen.append((len(labels), accelerator.sync_gradients, scheduler.get_last_lr()[0]))
        assert len(seen) == 2 * len(loader)
        return seen

    rows = torch.utils.data.TensorDataset(torch.zeros(40, 192), torch.arange(40))
    for accumulated, options in ((1, {}), (3, {}), (3, {"split_batches": True})):
        ours = rates(lambda accelerator: imfeed.for_accelerate(make(4, 40), accelerator), accumulated, **options)
        assert ours == rates(lambda _: DataLoader(rows, 4), accumulated, **options)
        assert ours[-1][1:] == (True, 0)
        assert ours[len(ours) // 2 - 1][1:] == (True, 0.5)


def accelerate_gathers_each_sample_once_and_resumes():
    for count, shuffle in itertools.product((1, 41, 46, 48), (False, True)):
        accelerator = new_accelerator()
        loader = imfeed.for_accelerate(make(4, count, shuffle=shuffle, fields=("label", "mask")), accelerator)
        with pytest.raises(ValueError, match=r"accelerator\.prepare"):
            iter(loader)
        steps = [
            (accelerator.gather_for_metrics(batch.label), accelerator.gather(batch.mask))
            for batch in accelerator.prepare(loader)
        ]
        labels, real = map(torch.cat, zip(*steps, strict=True))
        assert (sorted(labels.tolist()) if shuffle else labels.tolist()) == list(range(count))
        assert real.tolist() == [True] * count + [False] * (len(real) - count)
        assert len(real) - count < (WORLD if shuffle else 4 * WORLD)

    def prepared():
        model, accelerator = Linear(), new_accelerator()
        names = {"model": model, "optimizer": torch.optim.SGD(model.parameters()), "accelerator": accelerator}
        names |= {"imfeed": imfeed, "torch": torch, "train_loader": make(BATCH), "epochs": 2}
        loader = run_example("trainers", "for_accelerate(", **names)["loader"]
        return accelerator, loader, accelerator.prepare(imfeed.for_accelerate(make(BATCH, shuffle=False), accelerator))

    accelerator, loader, valid = prepared()
    next(iter(valid))
    assert len([*loader, *itertools.islice(loader, 3)]) == 10
    accelerator.save_state("state")
    accelerator.wait_for_everyone()
    accelerator, loader, valid = prepared()
    accelerator.load_state("state")
    assert len(list(valid)) == 7
    with pytest.raises(AttributeError, match="leave out skip_first_batches"):
        accelerator.skip_first_batches(loader, 3)
    torch.testing.assert_close(list(loader), epochs(make(BATCH, to="torch"), 2)[10:])


run(
    [
        the_trainer_fits_and_resumes_anywhere,
        the_trainer_scores_each_sample_once,
        the_trainer_scores_every_object,
        the_trainer_is_told_what_does_not_count,
        the_manual_and_the_example_train_a_vit,
        accelerate_gives_the_learning_rates_of_a_dataloader,
        accelerate_gathers_each_sample_once_and_resumes,
    ],
    f"{RANK}.json",
)
if WORLD > 1:
    torch.distributed.destroy_process_group()
