"""Train a three-layer radiance field on the CPU, and save its rendering of the test view beside the truth.

    python examples/tiny_nerf.py [SCENE] [--steps 3000] [--out tiny-nerf.png]

SCENE is the name tiny-nerf, which is downloaded, or the path of a scene like it.
"""

import argparse
import math

import torch
from PIL import Image
from torch import nn

from imfeed import nerf

FREQUENCIES, HIDDEN = 6, 128
RAYS, SAMPLES, LEARNING_RATE = 256, 32, 1e-2


def make_model() -> nn.Module:
    """From an encoded point to its red, green, blue and density."""
    model = nn.Sequential(
        nn.Linear(3 + 6 * FREQUENCIES, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, 4),
    )
    # A density that starts below zero everywhere gets no gradient through its ReLU, and the image stays black.
    nn.init.constant_(model[-1].bias[3:], 0.3)
    return model


def exclusive_cumprod(x: torch.Tensor) -> torch.Tensor:
    """1, x0, x0 x1, ... along the last axis."""
    return torch.cat([torch.ones_like(x[..., :1]), x[..., :-1]], -1).cumprod(-1)


def render(model, origins, directions, near: float, far: float, step: int | None = None) -> torch.Tensor:
    """The colour of each ray. With a step the depths are jittered, so that training sees all of space."""
    points, depths = nerf.sample_along(origins, directions, near, far, SAMPLES, step=step)
    outputs = model(nerf.positional_encoding(points, FREQUENCIES).flatten(0, -2)).view(*depths.shape, 4)
    gaps = torch.cat([depths.diff(), torch.full_like(depths[..., :1], 1e10)], -1)
    opacity = 1 - torch.exp(-outputs[..., 3].relu() * gaps)
    weights = opacity * exclusive_cumprod(1 - opacity + 1e-10)
    return (weights[..., None] * outputs[..., :3].sigmoid()).sum(-2)


@torch.no_grad()
def render_view(model, view: nerf.View) -> torch.Tensor:
    origins, directions = (rays.reshape(-1, 3) for rays in nerf.rays(view.height, view.width, view.focal, view.pose))
    parts = zip(nerf.chunks(origins, RAYS), nerf.chunks(directions, RAYS), strict=True)
    return torch.cat([render(model, *part, view.near, view.far) for part in parts]).view_as(view.image)


def psnr(image: torch.Tensor, truth: torch.Tensor) -> float:
    return -10 * math.log10((image - truth).square().mean().item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", nargs="?", default="tiny-nerf")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--out", default="tiny-nerf.png")
    arguments = parser.parse_args()

    scenes = nerf.load(arguments.scene, background="black")
    train, test = scenes["train"], scenes["test"].view(0, to="torch")
    loader = nerf.RayLoader(train, RAYS, shuffle=True, seed=0, to="torch")

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # light that has all but died out would otherwise slow the CPU
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    for step, (origins, directions, colors) in zip(range(arguments.steps), loader.forever(), strict=False):
        # A short warm-up, then a straight line down to zero.
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 100, 1 - step / arguments.steps)
        loss = (render(model, origins, directions, train.near, train.far, step) - colors).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step and step % 500 == 0:
            print(f"step {step}: {psnr(render_view(model, test), test.image):.2f} dB", flush=True)

    image = render_view(model, test)
    both = torch.cat([image, test.image], 1).clamp(0, 1).mul(255).round().byte()
    Image.fromarray(both.numpy()).save(arguments.out)
    print(f"Test PSNR: {psnr(image, test.image):.2f} dB. The rendering is on the left of {arguments.out}.")


if __name__ == "__main__":
    main()
