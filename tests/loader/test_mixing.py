import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.runtime.draws import Draws, sample_keys

from support import everything, extra, numbered

BEFORE = [T.RandomCrop(10, padding=2), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)]


def loader(transforms, batch_size=16, count=50, **options):
    return imfeed.Loader(numbered(count, size=12), batch_size, transforms=transforms, shuffle=True, **options)


def shares_of(mixed, plain):
    return mixed.label[np.arange(len(plain.label)), plain.label]


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_mixup_blends_augmented_images_and_labels_by_each_samples_own_share(layout):
    for mixed, plain in zip(loader([*BEFORE, T.MixUp()], layout=layout), loader(BEFORE, layout=layout), strict=True):
        share = shares_of(mixed, plain)[:, None]
        for result, own in ((mixed.image, plain.image), (mixed.label, np.eye(50)[plain.label])):
            own = own.reshape(len(own), -1)
            np.testing.assert_allclose(
                result.reshape(own.shape), share * own + (1 - share) * np.roll(own, 1, 0), atol=1e-5
            )
        assert (mixed.label.dtype, len(np.unique(share))) == (np.float32, len(share))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_cutmix_pastes_one_rectangle_whose_area_is_the_labels_share(layout, dtype):
    flat = imfeed.from_arrays(
        np.tile(np.arange(200, dtype=np.uint8)[:, None, None, None], (1, 9, 14, 3)), np.arange(200)
    )
    images, labels = imfeed.Loader(flat, 200, transforms=[T.CutMix()], layout=layout, dtype=dtype).batch(0, 0)
    images = np.rint((images if layout == "NHWC" else images.transpose(0, 2, 3, 1)) * (1 if dtype == "uint8" else 255))
    for sample, image in enumerate(images):
        pasted = image[..., 0] != sample
        np.testing.assert_array_equal(image, np.where(pasted, (sample - 1) % 200, sample)[..., None].repeat(3, 2))
        np.testing.assert_array_equal(pasted, np.outer(pasted.any(axis=1), pasted.any(axis=0)))
        assert (labels[sample, sample - 1], labels[sample].sum()) == pytest.approx((pasted.mean(), 1), abs=1e-6)


def test_cutmix_shares_are_distributed_as_torchvisions():
    torch, peer = extra("torch"), extra("torchvision.transforms.v2").CutMix(alpha=0.7, num_classes=2)
    torch.manual_seed(0)
    theirs = np.sort([peer.make_params([torch.empty(1, 3, 12, 12)])["lam_adjusted"] for _ in range(3000)])
    ours = np.sort(np.diag(imfeed.Loader(numbered(3000, size=12), 3000, transforms=[T.CutMix(0.7)]).batch(0, 0).label))
    assert np.abs(ours - theirs).mean() < 0.015


@pytest.mark.parametrize("alpha", [0.01, 0.2, 1, 8])
def test_shares_follow_the_beta_distribution(alpha):
    ours = Draws(sample_keys(0, 0, np.arange(40000)), "MixUp", 0).symmetric_beta(2, alpha)
    theirs = np.random.default_rng(0).beta(alpha, alpha, 40000)
    assert max(abs((ours < edge).mean() - (theirs < edge).mean()) for edge in np.linspace(0.01, 0.99, 50)) < 0.015


@pytest.mark.parametrize("mixing", [T.MixUp(0.4), T.CutMix()])
@pytest.mark.parametrize("options", [{}, {"pad_last": True}])
def test_the_result_does_not_depend_on_the_number_of_ranks(mixing, options):
    def real_samples(world_size):
        fields = ("image", "label", "mask")
        ranks = [
            loader([*BEFORE, mixing], 12 // world_size, 43, rank=rank, world_size=world_size, fields=fields, **options)
            for rank in range(world_size)
        ]
        batches = [batch for step in zip(*ranks, strict=True) for batch in step]
        return [everything(batches, field)[everything(batches, "mask")] for field in fields[:2]]

    for world_size in (2, 3):
        for found, expected in zip(real_samples(world_size), real_samples(1), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_decoded_sources_threads_half_precision_and_normalize_last_give_the_same():
    expected = everything(loader([*BEFORE, T.MixUp()], 40))
    listed = imfeed.from_sequence(list(numbered(50, size=12)))
    np.testing.assert_array_equal(
        everything(imfeed.Loader(listed, 40, transforms=[*BEFORE, T.MixUp()], shuffle=True, threads=3)), expected
    )
    np.testing.assert_array_equal(
        everything(loader([*BEFORE, T.MixUp()], 40, dtype="float16")), expected.astype(np.float16)
    )
    np.testing.assert_array_equal(everything(loader([*BEFORE[:2], T.MixUp(), BEFORE[2]], 40)), expected)
    exact = everything(loader([T.MixUp()])) * 255
    np.testing.assert_allclose(everything(loader([T.MixUp()], dtype="uint8")), exact, atol=0.501)


def test_a_choice_of_mixings_is_made_for_each_sample():
    flat = imfeed.from_arrays(np.tile(np.uint8([0, 255])[:, None, None], (1000, 8, 8)), [0, 1] * 1000)
    either = T.RandomApply([T.RandomChoice([T.MixUp(8), T.CutMix(8)], p=[3, 1])], p=0.8)
    images, labels = imfeed.Loader(flat, 2000, transforms=T.Compose([either])).batch(0, 0)
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), labels[:, 1], atol=1e-6)
    pasted, unmixed = images.std(axis=(1, 2, 3)) > 1e-3, labels.max(axis=1) == 1
    assert (pasted.mean(), unmixed.mean()) == pytest.approx((0.2, 0.2), abs=0.03)
    assert labels[:6, 1].tolist() == pytest.approx(
        [0.5675511, 0.5120957, 0.4651509, 0.4885601, 0.3661674, 0.4124802], abs=1e-6
    )


def test_golden_values():
    shares = [
        np.diag(imfeed.Loader(numbered(3), 3, transforms=[mix], seed=1).batch(1, 0).label)
        for mix in (T.MixUp(), T.CutMix())
    ]
    np.testing.assert_allclose(shares, [[0.596887, 0.2064632, 0.8429108], [0.8888889, 0.8333333, 0.8888889]], atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.MixUp(alpha=0), "above 0"),
        (lambda: loader([T.MixUp(), T.RandomHorizontalFlip()]), "at the end"),
        (lambda: loader([T.MixUp(), T.CutMix()]), "RandomChoice"),
        (lambda: list(loader([T.MixUp(num_classes=10)])), r"labels on 0\.\.9, but the sample with id"),
        (lambda: imfeed.Loader(imfeed.from_arrays(np.zeros((2, 2, 2), np.uint8)), transforms=[T.MixUp()]), "has none"),
        (lambda: imfeed.augment(np.zeros((2, 2, 2), np.uint8), [T.MixUp()], step=0), "Loader"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
