"""Images of differing sizes: buckets, and the order of ragged batches."""

import itertools
import json
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import fields
from imfeed import transforms as T
from imfeed.loader.order.aspect_order import Aspects

from support import assert_same_batches, everything, noise

BUCKETS = [(12, 6), (8, 8), (6, 12)]
SIZES = [(24, 12), (16, 16), (12, 24)]


def images_of(counts):
    """Portraits, squares and landscapes, mixed, with one of their sides a little off."""
    kinds = np.random.default_rng(0).permutation(np.repeat(range(3), counts))
    return [noise(SIZES[kind][0] + at % 3, SIZES[kind][1], 3, seed=at) for at, kind in enumerate(kinds)], kinds


def data_of(counts=(21, 30, 19)):
    images, kinds = images_of(counts)
    return imfeed.from_sequence(list(zip(images, kinds.tolist(), strict=True)))


DATA = data_of()


def make(batch_size=8, data=DATA, **options):
    defaults = {"buckets": BUCKETS, "transforms": [T.ToBucket()], "fields": ("image", "label", "id"), "shuffle": True}
    return imfeed.Loader(data, batch_size, **defaults | {"dtype": "uint8", "threads": 0} | options)


def bucket_of(batch):
    return BUCKETS.index(batch.image.shape[1:3])


def global_batches(world_size, batch_size, state=None, **options):
    loaders = [make(batch_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    steps = list(zip(*loaders, strict=True))
    assert all(len({bucket_of(batch) for batch in step}) == 1 for step in steps)
    return [type(step[0])(*map(np.concatenate, zip(*step, strict=True))) for step in steps]


def state_after(steps, loader):
    list(itertools.islice(loader.forever(), steps))
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
@pytest.mark.parametrize("counts", [(21, 30, 19), (9, 0, 23), (1, 1, 1), (0, 17, 0), (10, 2, 13)])
def test_every_sample_comes_once_in_its_bucket_or_the_next(counts, shuffle):
    loader = make(data=data_of(counts), shuffle=shuffle)
    batches = list(loader)
    assert len(batches) == len(loader) == -(-sum(counts) // 8)
    assert {len(batch.id) for batch in batches[:-1]} <= {8}
    assert sorted(everything(batches, "id")) == list(range(sum(counts)))
    assert len(loader.sampler) == sum(counts)
    moves = np.concatenate([np.abs(batch.label - bucket_of(batch)) for batch in batches])
    assert moves.max() <= 1
    assert moves.sum() < 2 * 8


@pytest.mark.parametrize("counts", [(16, 8, 24), (19, 8, 24), (16, 3, 24), (16, 8, 5), (0, 0, 3)])
def test_no_sample_moves_without_need(counts):
    assert all((batch.label == bucket_of(batch)).all() for batch in make(data=data_of(counts)))


def test_the_leftovers_are_the_samples_nearest_to_the_other_bucket():
    data = imfeed.from_sequence([noise(height, 20, 3) for height in (44, 30, 41, 40, 20, 21, 42, 19)])
    steps = {bucket_of(batch): sorted(batch.id) for batch in make(4, data)}
    assert steps == {0: [0, 2, 3, 6], 1: [1, 4, 5, 7]}


@pytest.mark.parametrize("seed", range(40))
def test_orders_of_any_sizes_and_buckets(seed):
    rng = np.random.default_rng(seed)
    count, size = (200_000, 256) if seed == 0 else (rng.integers(1, 300), rng.integers(1, 40))
    widths = np.sort(rng.choice(np.arange(4, 64), rng.integers(1, 30), replace=False))
    sizes, buckets = rng.integers(1, 1000, (count, 2)), np.stack([np.full_like(widths, 16), widths], axis=1)
    order = Aspects(sizes, buckets).order(rng.permutation(count), size, (0, 0))
    np.testing.assert_array_equal(np.sort(order.positions), np.arange(count))
    aspects, given = (sizes[:, 1] / sizes[:, 0])[order.positions], order.buckets[np.arange(count) // size]
    assert len(order.buckets) == -(-count // size)
    assert (np.diff(given[np.lexsort([given, aspects])]) >= 0).all()
    distances = np.abs(np.log(aspects[:, np.newaxis] / (widths / 16)))
    assert (distances[np.arange(count), given] > distances.min(axis=1) + 1e-9).sum() <= (len(widths) - 1) * size


def test_the_order_is_a_promise():
    steps = [(bucket_of(batch), batch.id.tolist()) for batch in make(3, data_of((4, 5, 5)), seed=3)]
    assert steps == [(1, [0, 12, 9]), (1, [4, 3, 5]), (0, [2, 13, 1]), (2, [7, 10, 8]), (2, [6, 11])]


def test_shuffling_interleaves_the_buckets_anew_in_each_epoch():
    loader = make(2)
    first, second = ([(bucket_of(batch), *batch.id) for batch in loader] for _ in range(2))
    assert np.count_nonzero(np.diff([step[0] for step in first])) > 12
    assert [step[0] for step in first] != [step[0] for step in second]
    assert len(set(first) & set(second)) < 8


def test_without_shuffling_each_bucket_keeps_the_datas_order():
    loader = make(shuffle=False)
    batches = list(loader)
    for bucket in range(3):
        assert (np.diff(np.concatenate([batch.id for batch in batches if bucket_of(batch) == bucket])) > 0).all()
    np.testing.assert_array_equal(everything(loader, "id"), everything(batches, "id"))


def test_blocks_stay_together(monkeypatch):
    monkeypatch.setattr(imfeed.Loader, "_blocks", imfeed.Loader._blocks._replace(samples=10, in_a_window=4))
    data = data_of((130, 140, 130))
    plain = everything(make(data=data, shuffle="blocks", buckets=None, transforms=T.CenterCrop(2)), "id")
    found = everything(make(4, data, shuffle="blocks"), "id")
    assert np.quantile(np.abs(np.argsort(found) - np.argsort(plain)), 0.95) < 20


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"weights": "balanced"}, {"shuffle": "blocks"}])
def test_global_batches_are_the_same_at_any_world_size(options):
    alone = global_batches(1, 12, **options)
    for world_size in (2, 3, 6):
        assert_same_batches(global_batches(world_size, 12 // world_size, **options), alone)


@pytest.mark.parametrize("counts", [(17, 8, 8), (1, 16, 16), (16, 16, 3)])
def test_a_tail_too_short_for_the_ranks_is_evened_out_in_one_bucket(counts):
    data = data_of(counts)
    steps = global_batches(4, 2, data=data)
    assert sorted(everything(steps, "id")) == list(range(sum(counts)))
    assert bucket_of(steps[-1]) == bucket_of(steps[-2])
    assert max(np.abs(step.label - bucket_of(step)).max() for step in steps) <= 1
    assert_same_batches(steps[:-2], global_batches(1, 8, data=data)[:-2])
    state = state_after(len(steps) - 1, make(2, data, rank=0, world_size=4))
    assert_same_batches(global_batches(1, 8, state, data=data), steps[-1:])


def test_drop_last_drops_other_samples_in_each_epoch():
    loader = make(drop_last=True)
    epochs = [everything(loader, "id") for _ in range(4)]
    assert {len(set(ids)) for ids in epochs} == {64}
    assert len(loader) == 8
    assert len(set(np.concatenate(epochs))) == 70


def test_padding_stays_in_the_bucket():
    steps = global_batches(4, 4, pad_last=True, fields=("image", "id", "mask"))
    assert {len(step.id) for step in steps} == {16}
    assert sorted(everything(steps, "id")[everything(steps, "mask")]) == list(range(70))
    assert set(steps[-1].id) == set(steps[-1].id[steps[-1].mask])


def test_weights_draw_the_same_samples_as_without_buckets():
    weights = np.where(DATA.labels == 0, 5, DATA.labels - 1)
    batches = list(make(weights=weights))
    plain = make(weights=weights, buckets=None, transforms=T.CenterCrop(2))
    assert sorted(everything(batches, "id")) == sorted(everything(plain, "id"))
    assert sum((batch.label != bucket_of(batch)).sum() for batch in batches) <= 8


@pytest.mark.parametrize("threads", [0, 2])
def test_resuming_at_every_step_and_looking_at_any(threads):
    loader = make(threads=threads)
    epochs = [*loader, *loader]
    for step in range(len(epochs)):
        resumed = make(seed=9, threads=threads)
        resumed.load_state_dict(state_after(step, make()))
        assert_same_batches(itertools.islice(resumed.forever(), len(epochs) - step), epochs[step:])
        assert_same_batches([loader.batch(*divmod(step, 9))], [epochs[step]])


def test_resuming_on_other_ranks():
    assert_same_batches(global_batches(2, 4, state_after(3, make())), list(make())[3:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 4}, "global batch size of 8.*global batch size of 4"),
        ({"rank": 1, "world_size": 2}, "global batch size of 16"),
        ({"buckets": BUCKETS[:2]}, r"has buckets=\[\[12, 6\], \[8, 8\]\]"),
        ({"drop_last": True}, "drop_last=True"),
        ({"buckets": None, "transforms": T.CenterCrop(2)}, "has no buckets"),
    ],
)
def test_a_state_of_another_order_is_refused_only_in_mid_epoch(options, message):
    other = make(**options)
    with pytest.raises(ValueError, match=message):
        other.load_state_dict(state_after(3, make()))
    with pytest.raises(ValueError, match="mid-epoch"):
        make().load_state_dict(state_after(3, make(**options)))
    make().load_state_dict(state_after(len(other), make(**options)))
    other.load_state_dict(state_after(9, make()))
    assert_same_batches(itertools.islice(other, 1), [other.batch(1, 0)])


def test_ranks_that_appear_after_a_state_was_loaded_or_go_before_it_is_saved(monkeypatch):
    loader = make()
    loader.load_state_dict(state_after(3, make()))
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(ValueError, match="global batch size of 16"):
        next(iter(loader))
    state = state_after(2, loader := make())
    monkeypatch.delenv("WORLD_SIZE")
    assert loader.state_dict() == state


def test_only_states_with_buckets_have_version_2():
    plain, state = make(buckets=None, transforms=T.CenterCrop(2)).state_dict(), state_after(1, make())
    assert list(plain) == ["version", "seed", "epoch", "delivered", "shuffle", "samples", "fingerprint"]
    assert (plain["version"], state["version"]) == (1, 2)
    for damaged in (None, {}, state["buckets"] | {"global_batch_size": "8"}):
        with pytest.raises(ValueError, match="damaged"):
            make().load_state_dict(state | {"buckets": damaged})
    with pytest.raises(ValueError, match="image sizes"):
        make().load_state_dict(state | {"buckets": state["buckets"] | {"aspects": "0"}})


def test_replace_goes_on_only_in_the_same_order():
    loader = make()
    batches = iter(loader)
    next(batches)
    assert_same_batches(loader.replace(buckets=BUCKETS[::-1], threads=1), batches)
    next(batches := iter(loader))
    for other in (loader.replace(batch_size=5), loader.replace(buckets=BUCKETS[1:])):
        assert sorted(everything(other, "id")) == list(range(70))


def test_a_pickled_loader_goes_on():
    loader = make()
    loader.load_state_dict(state_after(4, make()))
    assert_same_batches(pickle.loads(pickle.dumps(loader)), list(make())[4:])


def test_explain_and_show():
    loader = make(data=data_of((16, 8, 27)))
    assert "2 of 12×6, 1 of 8×8, 4 of 6×12" in loader.explain()
    assert len({loader.show(0, step).size for step in range(7)}) >= 3


@pytest.mark.parametrize("crop", ["random", "center"])
def test_an_image_is_scaled_to_cover_its_bucket_and_cut(crop):
    image = noise(20, 50, 3)
    scaled = np.asarray(Image.fromarray(image).resize((15, 6), Image.Resampling.BILINEAR)).astype(int)
    data = imfeed.from_arrays(image[np.newaxis]).subset([0] * 40)
    found = make(40, data, transforms=T.ToBucket(crop)).batch(0, 0).image
    errors = np.array([np.abs(found - scaled[:, left : left + 12]).max(axis=(1, 2, 3)) for left in range(4)])
    assert errors.min(axis=0).max() <= 1
    assert set(errors.argmin(axis=0)) == ({0, 1, 2, 3} if crop == "random" else {2})


def test_targets_and_views_follow():
    images = images_of((9, 9, 9))[0]
    data = imfeed.from_sequence(images).with_fields(
        segmentation=fields.Segmentation([image[..., 0] for image in images]),
        objects=fields.Objects([{"boxes": [[0, 0, *image.shape[1::-1]]], "labels": [0]} for image in images]),
    )
    own = [T.ToBucket(interpolation="nearest"), T.RandomHorizontalFlip()]
    views = T.Views(own, own, [T.Resize((5, 5), "nearest")])
    for pixels, masks, objects in make(4, data, transforms=views, fields=("image", "segmentation", "objects")):
        assert pixels[0].shape == pixels[1].shape
        assert pixels[0].shape[1:3] in BUCKETS
        assert pixels[2].shape[1] == 5
        for view, mask, own in zip(pixels, masks, objects, strict=True):
            np.testing.assert_array_equal(view[..., 0], mask)
            np.testing.assert_allclose(own[0]["boxes"], [[0, 0, *mask.shape[:0:-1]]], atol=1e-4)


def test_samples_are_mixed_within_their_global_batch():
    options = {"transforms": [T.ToBucket(), T.MixUp(num_classes=3)], "dtype": "float32"}
    mixed = global_batches(1, 12, **options)
    assert_same_batches(global_batches(3, 4, **options), mixed)
    data = DATA.with_fields(label=np.arange(70))
    options["transforms"][1] = T.MixUp(num_classes=70)
    for batch, plain in zip(make(12, data, **options), make(12, data, dtype="float32"), strict=True):
        shares = batch.label[:, plain.id]
        np.testing.assert_allclose(np.tensordot(shares, plain.image, 1), batch.image, atol=1e-5)


def folder_of(path, counts=(9, 10, 9)):
    for at, image in enumerate(images_of(counts)[0]):
        (path / "a").mkdir(exist_ok=True)
        Image.fromarray(image).save(path / "a" / f"{at:02}.png")
    return path


def test_caches_keep_the_order(tmp_path):
    data = imfeed.load(folder_of(tmp_path), "train")
    assert_same_batches(make(4, data.cache()), make(4, data))
    small, whole = list(make(4, data.cache(max_side=5))), list(make(4, data))
    assert [(bucket_of(each), *each.id) for each in small] == [(bucket_of(each), *each.id) for each in whole]


def test_a_turned_photo_counts_as_it_is_shown(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a").mkdir()
    Image.fromarray(noise(12, 24, 3)).save(tmp_path / "a" / "0.jpg", exif=exif)
    assert bucket_of(make(1, imfeed.load(tmp_path, "train")).batch(0, 0)) == 0


def test_bad_samples_get_stand_ins_in_every_bucket(tmp_path):
    kinds, files = images_of((9, 10, 9))[1], sorted(folder_of(tmp_path).glob("a/*"))
    bad = [int(np.flatnonzero(kinds == kind)[-1]) for kind in range(3)]
    for at, length in zip(bad, (200, 10, 200), strict=True):  # one has no header left
        files[at].write_bytes(files[at].read_bytes()[:length])
    loader = make(4, imfeed.load(tmp_path, "train", on_error="skip"), fields=("image", "id", "mask"))
    with pytest.warns(imfeed.DataWarning, match="Skipped"):
        batches = list(loader)
    assert sorted(loader.skipped) == sorted(bad)
    assert sorted([*everything(batches, "id")[everything(batches, "mask")], *bad]) == list(range(28))
    with pytest.raises(imfeed.DataError, match="png"):
        list(make(4, imfeed.load(tmp_path, "train")))


def test_a_warning_comes_once_and_sizes_are_read_once():
    reads = []

    class Counting(list):
        def __getitem__(self, index):
            reads.append(index)
            return super().__getitem__(index)

    points = {"boxes": [[0, 0, 5, 5]], "labels": [0], "keypoints": [[[1, 1, 2], [2, 2, 2]]]}
    data = imfeed.from_sequence(Counting(images_of((30, 30, 30))[0])).with_fields(objects=fields.Objects([points] * 90))
    with warnings.catch_warnings(record=True, action="always") as given:
        loader = make(2, data, transforms=[T.ToBucket(), T.RandomHorizontalFlip()], fields=("image", "objects"))
        loader.batch(0, 0)
    assert len(given) == 1
    reads.clear()
    loader.replace(fields="image").batch(0, 0)
    assert len(reads) < 45


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": None}, r"Pass Loader\(buckets="),
        ({"transforms": []}, "Add T.ToBucket"),
        ({"transforms": T.Resize((8, 8))}, "Add T.ToBucket"),
        ({"transforms": T.Resize((8, 8)), "buckets": [(9, 9)]}, r"end at 8×8 in the bucket \(9, 9\)"),
        ({"transforms": [T.ToBucket(), T.CenterCrop((12, 6))]}, r"end at 12×6 in the bucket \(8, 8\)"),
        ({"transforms": T.RandomApply([T.ToBucket()])}, "make no batch"),
        ({"ragged": "pad"}, "Choose one"),
        ({"buckets": []}, r"list of \(height, width\)"),
        ({"buckets": (8, 8)}, r"list of \(height, width\)"),
        ({"buckets": [(8, 0)]}, "at least 1"),
        ({"buckets": [(8, 8), (4, 6), (16, 16)]}, "one aspect ratio"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


@pytest.mark.parametrize("ragged", ["list", "pad"])
def test_ragged_batches_have_the_usual_order_on_any_ranks_and_after_resuming(ragged):
    def samples(loader):
        for images, ids, sizes in loader:
            yield [(at, image[:h, :w].tolist()) for image, at, (h, w) in zip(images, ids, sizes, strict=True)]

    options = {"buckets": None, "ragged": ragged, "fields": ("image", "id", "size"), "transforms": T.RandomResize(3, 9)}
    alone = list(samples(make(**options)))
    plain = make(buckets=None, transforms=T.CenterCrop(2))
    assert [at for step in alone for at, _ in step] == everything(plain, "id").tolist()
    ranks = [samples(make(4, rank=rank, world_size=2, **options)) for rank in range(2)]
    assert [first + second for first, second in zip(*ranks, strict=True)] == alone
    resumed = make(5, **options)
    resumed.load_state_dict(state_after(3, make(**options)))
    assert list(itertools.chain(*samples(resumed))) == list(itertools.chain(*alone[3:]))
