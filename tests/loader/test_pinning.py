"""`pin_memory=True`, against a stand-in for torch's allocator of page-locked memory, and on CUDA where there is one."""

import threading

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from painted import painted
from support import extra, noise, numbered

torch = extra("torch")

CROP = [T.RandomCrop(5, pad_if_needed=True), T.RandomHorizontalFlip()]
CASES = [
    {},
    {"dtype": "bfloat16", "layout": "channels_last"},
    {"transforms": [*CROP, T.MixUp()], "dtype": "float16"},
    {"transforms": [T.Views(CROP, [T.Resize(4)])]},
    {"fields": ("image", "segmentation", "target")},
    {"fields": ("image", "segmentation", "pixel_mask"), "transforms": [], "ragged": "pad"},
    {"fields": ("image", "segmentation"), "transforms": [], "ragged": "list", "layout": "channels_last"},
    {"fields": ("image", "depth", "objects", "geometry")},
    {"deep": True, "dtype": "float16"},
]


class Allocator:
    """As torch does, it knows pinned memory by its storage: a tensor made from a NumPy view of it is a stranger."""

    def __init__(self, monkeypatch):
        self.storages, self.copied_by_consumer, empty = {}, [], torch.empty

        def own(tensor):
            self.storages[tensor.untyped_storage()._cdata] = tensor
            return tensor

        def pin_memory(tensor):
            if self.owns(tensor):
                return tensor
            if threading.current_thread() is threading.main_thread():
                self.copied_by_consumer.append(tensor)
            return own(tensor.clone())

        def new(*shape, pin_memory=False, **options):
            return own(empty(*shape, **options)) if pin_memory else empty(*shape, **options)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch, "empty", new)
        monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)

    def owns(self, tensor):
        return tensor.untyped_storage()._cdata in self.storages


def tensors(value):
    value = list(value.values()) if isinstance(value, dict) else value
    return [value] if isinstance(value, torch.Tensor) else [tensor for each in value for tensor in tensors(each)]


def loader_for(options):
    data = painted(12) if "fields" in options else numbered(40)
    options = {"transforms": CROP, "fields": ("image",)} | options
    if options.pop("deep", False):
        data = imfeed.from_arrays(noise(40, 6, 6, 3) * np.uint16(257), bit_depth="native", layout="NHWC")
    return imfeed.Loader(data, 4, shuffle=True, to="torch", threads=64, **options)  # so the consumer renders nothing


@pytest.mark.parametrize("options", CASES, ids=str)
def test_the_consumer_copies_no_pixels(options, monkeypatch):
    loader = loader_for(options)
    expected, allocator = tensors(list(loader.replace())), Allocator(monkeypatch)
    pinned = tensors(list(loader.replace(pin_memory=True)))
    assert all(map(allocator.owns, pinned))
    objects = [batch.objects for batch in loader] if "objects" in options.get("fields", ()) else []
    assert len(allocator.copied_by_consumer) == len(tensors(objects))
    for ours, theirs in zip(pinned, expected, strict=True):
        assert torch.equal(ours, theirs)
        assert (ours.dtype, ours.is_contiguous()) == (theirs.dtype, theirs.is_contiguous())
    pinned[0].zero_()
    assert {tensor._version for tensor in pinned[1:]}.isdisjoint({pinned[0]._version})


def test_rays_are_cast_into_pinned_memory(tmp_path, monkeypatch):
    np.savez(tmp_path / "scene.npz", images=noise(3, 5, 6, 3), poses=np.tile(np.eye(4), (3, 1, 1)), focal=7.0)
    loader = imfeed.nerf.RayLoader(imfeed.nerf.load(tmp_path / "scene.npz", "train"), 16, to="torch")
    expected, allocator = tensors(list(loader)), Allocator(monkeypatch)
    for ours, theirs in zip(tensors(list(loader.replace(pin_memory=True))), expected, strict=True):
        assert allocator.owns(ours)
        assert torch.equal(ours, theirs)
    assert not allocator.copied_by_consumer


@pytest.mark.cuda
@pytest.mark.parametrize("options", CASES, ids=str)
def test_memory_is_not_used_again_before_a_late_copy_has_read_it(options):
    loader, sent = loader_for(options), []
    torch.cuda._sleep(200_000_000)
    for batch in loader.replace(pin_memory=True):
        assert all(tensor.is_pinned() or not tensor.numel() for tensor in tensors(batch))
        sent += [tensor.cuda(non_blocking=True) for tensor in tensors(batch)]
    for ours, theirs in zip(sent, tensors(list(loader)), strict=True):
        assert torch.equal(ours.cpu(), theirs)
