"""Random plans of gather stages, rendered on a device and compared with the reference, bit for bit."""

import random

import numpy as np
import torch

from imfeed import transforms as T
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import normalises
from imfeed.engine.plan.units import EIGHT_BIT, HELD_FLOATS
from imfeed.engine.render.device.device_renderer import DeviceRenderer
from imfeed.engine.render.output import Output
from imfeed.engine.render.reference import numpy_renderer
from imfeed.engine.transform import plan_transforms
from imfeed.runtime.draws import sample_keys

BORDERS = ("constant", "constant", "edge", "reflect", "symmetric")


def gather_transforms(rng, channels):
    def pad():
        fill = rng.choice((0, 7, [rng.randrange(256) for _ in range(channels)]))
        return {"padding": [rng.choice((0, 1, 4, 19)) for _ in range(4)], "fill": fill}

    choices = [
        lambda: T.Pad(**pad(), padding_mode=rng.choice(BORDERS)),
        lambda: T.RandomCrop(
            (rng.randint(1, 20), rng.randint(1, 40)), **pad(), pad_if_needed=True, padding_mode=rng.choice(BORDERS)
        ),
        lambda: T.CenterCrop(rng.choice((1, 5, 24))),
        T.RandomHorizontalFlip,
        T.RandomVerticalFlip,
        T.RandomRoll,
        lambda: T.Normalize([rng.random() for _ in range(channels)], rng.uniform(0.2, 1)),
    ]
    widen = [T.Grayscale(3)] * (channels == 1 and rng.random() < 0.3)
    listed = [rng.choice(choices)() for _ in range(rng.randint(0, 4))]
    final_fill = [T.Normalize(0.4, 0.3), T.Pad(2, 0.25)] * (rng.random() < 0.1)
    return (*listed, *final_fill, *widen)


def as_stored(tensor):
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()


def check_case(seed, device):
    """Returns what the case covered."""
    rng = random.Random(seed)
    shape = (6, rng.randint(1, 20), rng.randint(1, 30), rng.choice((1, 3, 4)))
    source = rng.choice(["uint8"] * 5 + ["float32", "float16", "bfloat16"])
    values = torch.from_numpy(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))
    values = values if source == "uint8" else (values / 99 - 1).to(getattr(torch, source))
    order = rng.choice([(0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 0, 1)])
    images = values.to(device).permute(order).contiguous().permute(*np.argsort(order).tolist())
    samples = rng.choice([None, np.array([rng.randrange(6) for _ in range(4)])])
    chosen = np.arange(6) if samples is None else samples

    transforms = gather_transforms(rng, shape[3])
    builder = PlanBuilder(*shape[1:], units=EIGHT_BIT if source == "uint8" else HELD_FLOATS)
    plan_transforms(transforms, builder, sample_keys(seed, 0, np.arange(len(chosen))))
    stays_8_bit = source == "uint8" and not normalises(builder.finish(to_float=False))
    output = Output(rng.choice(["float32", "float16", "bfloat16"] + ["uint8"] * stays_8_bit), rng.random() < 0.5)
    plan = builder.finish(to_float=output.dtype != "uint8")

    expected = numpy_renderer.render(
        plan, list((values if source == "uint8" else values.float()).numpy()[chosen]), output
    )
    renderer = DeviceRenderer(plan, shape, source, output, samples)
    arrays = [torch.from_numpy(array).to(device) for array in renderer.arrays]
    first = rng.randrange(len(chosen) - 1)
    result = renderer.render(images, arrays, first, 2)
    assert result.is_contiguous()
    np.testing.assert_array_equal(as_stored(result), expected[first : first + 2], f"{seed}: {transforms}", strict=True)
    finals = {"final fill" for stage in plan if stage.fill_is_final}
    return {f"from {source}", (output.dtype, output.planar), *finals, *(stage.border for stage in plan)}


def check_cases(count, device="cpu"):
    covered = set().union(*(check_case(seed, device) for seed in range(count)))
    assert len(covered) == 4 + 4 * 2 + 1 + 6, covered  # sources, outputs, the final fill, borders


def check_offsets_beyond_32_bits(device="cpu"):
    """Only the pages of the samples that are read are ever touched."""
    images = torch.empty((2100, 1024, 1024, 1), dtype=torch.uint8, device=device)
    corners = torch.arange(32, dtype=torch.uint8).view(2, 4, 4, 1)
    images[2099, :4, :4], images[1, :4, :4] = corners.to(device)
    builder = plan_transforms((T.Crop(0, 0, 4, 4),), PlanBuilder(1024, 1024, 1), np.zeros(2, np.uint64))
    plan, output = builder.finish(to_float=False), Output("uint8", False)
    renderer = DeviceRenderer(plan, images.shape, "uint8", output, np.array([2099, 1]))
    arrays = [torch.from_numpy(array).to(device) for array in renderer.arrays]
    assert torch.equal(renderer.render(images, arrays, 0, 2).cpu(), corners)
