"""What a batch holds, and whose it is."""

import copy
import pickle

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_batches, everything, extra, noise, numbered, real

AUGMENT = [T.RandomCrop(6, padding=2), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)]


def test_by_default_batches_are_float32_pairs_on_0_to_1_in_order():
    images = noise(10, 5, 7, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images, np.arange(10) % 3), 4)
    batches = list(loader)
    assert [len(labels) for _, labels in batches] == [4, 4, 2]
    assert (len(loader), loader.batch_size, len(loader.dataset), loader.batch_sampler) == (3, 4, 10, None)
    assert (batches[0].image.dtype, batches[0].label.dtype) == (np.float32, np.int64)
    np.testing.assert_allclose(everything(batches), images / 255, atol=1e-7)
    np.testing.assert_array_equal(everything(batches, "label"), np.arange(10) % 3)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
@pytest.mark.parametrize("layout", [None, "NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_dtype_and_layout_for_torch(dtype, layout, channels):
    torch = extra("torch")
    images = noise(5, 9, 21, channels)
    result, labels = next(
        iter(imfeed.Loader(imfeed.from_arrays(images), 5, to="torch", dtype=dtype, layout=layout, pin_memory=True))
    )
    expected = torch.from_numpy(images)
    expected = expected if dtype == "uint8" else (expected.float() * (1 / 255)).to(getattr(torch, dtype))
    assert torch.equal(result, expected if layout == "NHWC" else expected.permute(0, 3, 1, 2))
    assert result.is_contiguous(
        memory_format=torch.channels_last if layout == "channels_last" else torch.contiguous_format
    )
    assert (result.dtype, labels.tolist()) == (getattr(torch, dtype), [-1] * 5)


@pytest.mark.parametrize("dtype", ["float32", np.float16, "bfloat16"])
def test_every_float_dtype_for_numpy(dtype):
    extra("ml_dtypes")
    images = noise(5, 9, 21, 3)
    result = everything(imfeed.Loader(imfeed.from_arrays(images), 2, dtype=dtype, layout="NCHW"))
    assert result.dtype == np.dtype(dtype)
    np.testing.assert_array_equal(result, (images.transpose(0, 3, 1, 2) * np.float32(1 / 255)).astype(dtype))


def test_images_labels_and_ids_stay_together_through_split_and_shuffle():
    images = noise(70000, 2, 2, 1)
    train, _ = imfeed.from_arrays(images, np.arange(70000) % 97).split(1000)
    batches = list(imfeed.Loader(train, 100, shuffle=True, dtype="uint8", fields=("id", "label", "image")))
    ids = everything(batches, "id")
    assert len(set(ids)) == len(ids) == 69000
    np.testing.assert_array_equal(everything(batches), images[ids])
    np.testing.assert_array_equal(everything(batches, "label"), ids % 97)


def test_columns_are_fields():
    data = imfeed.load(real("cifar/cifar-100-binary"), "train")
    batch = imfeed.Loader(data, 10, shuffle=True, fields=("coarse_label", "id")).batch(0, 0)
    np.testing.assert_array_equal(batch.coarse_label, data.columns["coarse_label"][batch.id])


def test_a_column_is_never_hidden_by_a_field_of_the_same_name():
    np.savez("a.npz", x=noise(3, 2, 2), y=[0, 1, 0], id=[70, 80, 90])
    with pytest.raises(ValueError, match="both a column"):
        imfeed.Loader(imfeed.load("a.npz", "train"), fields=("image", "id"))


@pytest.mark.parametrize("transforms", [AUGMENT, [T.RandomResizedCrop(5), T.Pad(1)]])
def test_threads_batch_size_framework_and_kind_of_source_change_nothing(transforms):
    extra("torch")
    data = numbered(101)
    expected = everything(imfeed.Loader(data, 101, transforms=transforms, shuffle=True, seed=4, threads=0))
    for source in (data, imfeed.from_sequence(list(data))):
        for options in ({"batch_size": 1}, {"threads": 1}, {"threads": 3}, {"to": "torch", "layout": "NHWC"}):
            loader = imfeed.Loader(source, **{"batch_size": 7, **options}, transforms=transforms, shuffle=True, seed=4)
            np.testing.assert_array_equal(everything(loader), expected)


@pytest.mark.parametrize("threads", [0, 1, 5])
def test_large_batches_shared_among_threads(threads):
    images = noise(700, 64, 64, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images), 300, transforms=[T.RandomVerticalFlip(1)], threads=threads)
    for _ in range(3):
        np.testing.assert_array_equal(everything(loader), images[:, ::-1] * np.float32(1 / 255))


def test_validation_passes_are_identical_while_training_varies():
    train, valid = numbered(60).split(20)
    train_loader, valid_loader = (
        imfeed.Loader(train, 8, transforms=AUGMENT),
        imfeed.Loader(valid, 8, transforms=AUGMENT[2:]),
    )
    assert_same_batches(valid_loader, valid_loader)
    assert (everything(train_loader) != everything(train_loader)).any()


def test_drop_last_and_pad_last():
    assert everything(imfeed.Loader(numbered(10), 4, drop_last=True), "label").tolist() == list(range(8))
    last = list(imfeed.Loader(numbered(10), 4, pad_last=True, fields=("image", "label", "mask")))[-1]
    assert (last.label.tolist(), last.mask.tolist()) == ([8, 9, 8, 9], [True, True, False, False])
    np.testing.assert_array_equal(last.image[2:], last.image[:2])


@pytest.mark.parametrize("to", ["numpy", "torch"])
@pytest.mark.parametrize(
    "keep", [lambda x: x, lambda x: x[1:, 2], lambda x: np.from_dlpack(x)], ids=["whole", "view", "dlpack"]
)
def test_a_kept_batch_is_never_overwritten(to, keep):
    extra(to)
    loader = imfeed.Loader(numbered(2000), 4, transforms=AUGMENT, shuffle=True, to=to)
    kept = []
    for _ in range(2):
        kept += [
            (part := keep(batch.image), np.asarray(part).copy()) for step, batch in enumerate(loader) if step % 37 == 0
        ]
    for part, original in kept:
        np.testing.assert_array_equal(part, original)


def test_writing_to_a_batch_harms_nothing():
    def make():
        return imfeed.Loader(numbered(50), 5, dtype="uint8", fields=("image", "label", "id", "mask"))

    loader, seen = make(), []
    for batch in loader:
        seen.append(copy.deepcopy(batch))
        for values in batch:
            values[:] = 0
    assert_same_batches(seen, make())
    assert_same_batches(loader, make())


def test_changing_one_tensor_in_place_does_not_upset_autograd_for_another():
    torch = extra("torch")
    first, second, *_ = imfeed.Loader(numbered(8), 2, to="torch")
    weight = torch.ones(1, requires_grad=True)
    loss = (first.image * weight).sum()
    second.image.zero_()
    loss.backward()
    assert weight.grad.item() == pytest.approx(first.image.sum().item())


def test_memory_is_used_again_once_batches_are_let_go():
    assert len({id(batch.image.base) for batch in imfeed.Loader(numbered(9000), 4, threads=1)}) <= 4


def test_loaders_and_batches_pickle():
    loader = imfeed.Loader(numbered(20), 3, transforms=AUGMENT, shuffle=True)
    batch = next(iter(loader))
    assert pickle.loads(pickle.dumps(batch)).label.tolist() == batch.label.tolist()
    assert_same_batches(pickle.loads(pickle.dumps(loader)), loader)


def test_explain_names_each_stage_and_why_it_stands_apart():
    text = imfeed.Loader(numbered(20), 3, transforms=[T.Pad(1, padding_mode="edge"), *AUGMENT], shuffle=True).explain()
    assert "stage 1  one fused pass on the CPU: gather, Pad(" in text
    assert "RandomHorizontalFlip(), Normalize(mean=0.5, std=0.25), cast (apart, since it needs the edge border)" in text
    assert "numpy float32 NHWC 3×6×6×3" in text


def test_images_of_different_sizes_need_a_transform_that_evens_them():
    data = imfeed.from_sequence([(noise(5 + i, 9, 3), i) for i in range(6)])
    for transforms in ([], [T.Resize(4)], [T.Pad(1)]):
        with pytest.raises(ValueError, match=r"differ in size.*RandomResizedCrop"):
            imfeed.Loader(data, 2, transforms=transforms)
    assert everything(imfeed.Loader(data, 4, transforms=[T.Resize(4), T.CenterCrop(4)])).shape == (6, 4, 4, 3)
    with pytest.raises(ValueError, match=r"item 0 of the list \(id 0\): RandomCrop.*5×9"):
        list(imfeed.Loader(data, 4, transforms=[T.RandomCrop(6)]))


def test_one_odd_image_among_many_is_named():
    items = [(noise(4, 4 + (i == 51), 3), 0) for i in range(200)]
    with pytest.raises(ValueError, match=r"item 51 of the list \(id 51\) comes to shape 4×5×3, and others to 4×4×3"):
        list(imfeed.Loader(imfeed.from_sequence(items), 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": -4}, "batch_size must be at least 1, but is -4"),
        ({"batch_size": 2.0}, "whole number"),
        ({"batch_size": 11, "drop_last": True}, "would drop all 10"),
        ({"pad_last": True}, "'mask'"),
        ({"pad_last": True, "drop_last": True}, "Choose one"),
        ({"fields": ("image", "labels")}, "Did you mean 'label'"),
        ({"fields": {"id", "label"}}, "no order"),
        ({"transforms": set(AUGMENT)}, "no order"),
        ({"fields": ("id", "id")}, "only once"),
        ({"dtype": "uint8", "transforms": AUGMENT}, "Leave out Normalize"),
        ({"dtype": "float64"}, "dtype must be one of"),
        ({"layout": "channels_last"}, 'to="torch"'),
        ({"to": "pytorch"}, "Did you mean 'torch'"),
        ({"shuffle": "yes"}, "shuffle must be"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"rank": 2, "world_size": 2}, "count from 0"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        imfeed.Loader(numbered(10), **options)


def test_what_is_not_a_data_set_is_told_how_to_become_one():
    with pytest.raises(ValueError, match="empty"):
        imfeed.Loader(numbered(10).take(0))
    with pytest.raises(TypeError, match=r"data\['train'\]"):
        imfeed.Loader(imfeed.load("shapes"))
    with pytest.raises(TypeError, match="from_arrays"):
        imfeed.Loader(noise(3, 4, 4))
