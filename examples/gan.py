"""Feed a small GAN endless shuffled batches on -1..1, as gan.toml describes them, and save what it draws.

    python examples/gan.py [SOURCE] [--steps 200] [--out gan.png]

SOURCE takes the place of the config's data: a folder of panoramas, say, or TFRecords.
"""

import argparse
import math
import tomllib
from itertools import islice
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.nn.functional import softplus

import imfeed

CONFIG = Path(__file__).with_name("gan.toml")
LATENT, HIDDEN = 32, 128


def make_loader(source: str | None) -> imfeed.Loader:
    if source is None:
        return imfeed.from_config(CONFIG)["train"]
    config = tomllib.loads(CONFIG.read_text()) | {"data": {"source": source}}
    # With drop_last, a handful of images would make no batch at all.
    config["train"]["batch_size"] = min(config["train"]["batch_size"], len(imfeed.load(source, "train")))
    return imfeed.from_config(config)["train"]


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> float:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", default="gan.png")
    arguments = parser.parse_args()

    loader = make_loader(arguments.source)
    first = loader.batch(0, 0).image
    shape, size = first.shape[1:], math.prod(first.shape[1:])
    print(f"{len(loader.dataset):,} images, in batches of {tuple(first.shape)} on {first.min():.2f}..{first.max():.2f}")

    torch.manual_seed(0)
    generator = nn.Sequential(
        nn.Linear(LATENT, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, size), nn.Tanh(), nn.Unflatten(1, shape)
    )
    critic = nn.Sequential(nn.Flatten(), nn.Linear(size, HIDDEN), nn.LeakyReLU(0.2), nn.Linear(HIDDEN, 1))
    for_generator, for_critic = (torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999)) for net in (generator, critic))

    for step, (real,) in enumerate(islice(loader.forever(), arguments.steps), 1):
        fake = generator(torch.randn(len(real), LATENT))
        critic_loss = descend(for_critic, (softplus(-critic(real)) + softplus(critic(fake.detach()))).mean())
        generator_loss = descend(for_generator, softplus(-critic(fake)).mean())
        if step % 50 == 0 or step == arguments.steps:
            print(f"step {step}: critic {critic_loss:.3f}, generator {generator_loss:.3f}")

    rows = first[:8], generator(torch.randn(len(first[:8]), LATENT)).detach()
    sheet = torch.cat([torch.cat(list(row), 2) for row in rows], 1).permute(1, 2, 0).squeeze(2)
    Image.fromarray(((sheet + 1) * 127.5).round().byte().numpy()).save(arguments.out)
    print(f"Wrote {arguments.out}: real images above, generated ones below")


if __name__ == "__main__":
    main()
