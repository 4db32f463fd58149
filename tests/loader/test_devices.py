"""The resident and the streamed path, on CPU tensors that count as a device's, and on CUDA where there is one."""

import contextlib
import gc
import pickle
import weakref

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.core import ndarrays

from support import extra, noise, numbered, records_with_one_damaged, run_python, write_cifar_batch

torch = extra("torch")
transfer, resident = extra("imfeed.engine.render.device.transfer"), extra("imfeed.loader.jobs.resident")

NORMALIZE = T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25))
CIFAR = [T.RandomCrop(6, padding=2), T.RandomHorizontalFlip(), NORMALIZE]
FIELDS = ("image", "label", "id", "mask")


def upside_down(image, rng):
    return image[::-1]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(ndarrays, "_HOST_DEVICES", ())
    set_free_bytes(monkeypatch, 1 << 30)
    return request.param


def set_free_bytes(monkeypatch, free):
    for kind in (transfer.Transfer, transfer.CudaTransfer):
        monkeypatch.setattr(kind, "free_bytes", lambda self: free)


def flat(batch):
    return [tensor for field in batch for tensor in (field if isinstance(field, tuple) else (field,))]


def assert_same(batches, expected, device):
    """All batches are made before any is looked at, so memory that is used again too early shows."""
    for batch, host in zip(list(batches), list(expected), strict=True):
        for tensor, wanted in zip(flat(batch), flat(host), strict=True):
            assert (tensor.device.type, tensor.dtype) == (device, wanted.dtype)
            assert tensor.is_contiguous() == wanted.is_contiguous()
            assert torch.equal(tensor.cpu(), wanted)


def pair(data, device, batch_size=8, **options):
    options = {"shuffle": True, "to": "torch", "fields": FIELDS, "transforms": CIFAR} | options
    return imfeed.Loader(data, batch_size, device=device, **options), imfeed.Loader(data, batch_size, **options)


@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "bfloat16", "layout": "channels_last", "pad_last": True},
        {"dtype": "float16", "layout": "NHWC", "rank": 1, "world_size": 3, "threads": 0},
        {"dtype": "uint8", "transforms": [T.RandomRoll(), T.RandomVerticalFlip()], "weights": np.arange(61)},
        {"transforms": [NORMALIZE, T.RandomCrop(6, padding=2)], "dtype": "bfloat16", "layout": "channels_last"},
        {"transforms": [T.Pad(2, padding_mode="reflect"), T.RandomRoll(), T.RandomCrop(7, padding=1), NORMALIZE]},
        {"transforms": [T.RandomRoll(), T.Views([T.RandomCrop(4)], [T.RandomHorizontalFlip()], []), NORMALIZE]},
        {"transforms": [], "pin_memory": True},
    ],
)
def test_batches_equal_those_of_the_host(device, fits, options, monkeypatch):
    set_free_bytes(monkeypatch, 1 << 30 if fits else 1000)
    monkeypatch.setattr(imfeed.Loader, "_window_samples", 6)
    data = numbered(90).subset([*range(89, 30, -1), 40, 40])
    loader, host = pair(data, device, **options)
    assert ("kept on" in loader.explain()) == fits
    for _ in range(2):
        assert_same(loader, host, device)
    assert_same([loader.batch(5, 1)], [host.batch(5, 1)], device)
    assert (loader._maker.device._resident is not None) == fits


@pytest.mark.parametrize(
    ("transforms", "sent_as", "why"),
    [
        ([T.RandomResizedCrop(5), T.RandomHorizontalFlip(), NORMALIZE], "uint8", "does not run the stage of Random"),
        ([T.Grayscale(3), NORMALIZE], "uint8", "does not run the stage of Grayscale"),
        ([T.Map(upside_down), *CIFAR], "uint8", "your own function"),
        ([NORMALIZE, T.Resize(4)], "float32", "does not run the stage of Normalize"),
        ([T.ColorJitter(0.4, 0.4, 0.4, 0.1), *CIFAR], "uint8", "does not run the stage of ColorJitter"),
        ([T.RandAugment(), T.RandomRotation(20), NORMALIZE], "uint8", "does not run the stage of RandAugment"),
        ([T.RandomErasing(1, value="random"), NORMALIZE], "float32", "does not run the stage of RandomErasing"),
        ([*CIFAR, T.RandomErasing(1, value="random")], "float32", "RandomErasing"),
        ([*CIFAR, T.MixUp()], "float32", "mixed on the CPU"),
    ],
)
def test_other_stages_run_on_the_host(device, transforms, sent_as, why):
    loader, host = pair(numbered(30), device, transforms=transforms)
    assert_same(loader, host, device)
    text = loader.explain()
    assert f"as {sent_as}, " in text
    assert why in text
    assert (f" on {device}" in [line for line in text.splitlines() if line[:5] == "stage"][-1]) == (sent_as == "uint8")
    assert "torch float32 NCHW 8×3×" in text


@pytest.mark.parametrize(
    "container",
    [
        T.RandomApply([T.RandomCrop(6, padding=2), T.RandomRoll()]),
        T.RandomApply([T.ColorJitter(0.5)], 0.1),
        T.RandomApply([T.RandomErasing(1, value="random")], 0.1),
        T.RandomChoice([T.RandomVerticalFlip(1), T.RandomCrop(6, padding=1, fill=5), T.RandomRoll()]),
        T.RandomChoice([T.RandomHorizontalFlip(1), T.RandomResizedCrop(6)]),
    ],
)
def test_transforms_that_only_some_samples_get(device, container, monkeypatch):
    monkeypatch.setattr(imfeed.Loader, "_window_samples", 1)
    assert_same(*pair(numbered(40), device, 4, transforms=[container, NORMALIZE]), device)


def test_files_of_several_formats_stay_on_the_device_together(device, tmp_path):
    write_cifar_batch(tmp_path / "cifar" / "data_batch_1", 20)
    imfeed.pack(imfeed.from_arrays(noise(15, 32, 32, 3), np.arange(15) % 10), tmp_path / "train.tfrecords")
    parts = [imfeed.load([tmp_path / name], "train") for name in ("cifar/data_batch_1", "train.tfrecords")]
    loader, host = pair(imfeed.concat(parts), device, shuffle="blocks")
    assert_same(loader, host, device)
    assert loader._maker.device._resident.shape == (35, 32, 32, 3)


def test_a_bad_sample_is_named_or_masked_as_on_the_host(device, tmp_path):
    path = records_with_one_damaged(tmp_path)
    with pytest.raises(imfeed.DataError, match="record 20"):
        list(pair(imfeed.load(path, "train"), device, fields=("image",))[0])
    with pytest.warns(UserWarning, match="corrupt records"):
        data = imfeed.load(path, "train", on_error="skip")
    loader, host = pair(data, device)
    with pytest.warns(UserWarning, match="Skipped a sample"):
        assert_same(loader, host, device)
    assert list(loader.skipped) == [20]
    assert "have to be skipped" in loader.explain()
    loader, host = pair(imfeed.concat([numbered(5, size=32), data]), device)
    assert_same(loader, host, device)
    assert list(loader.skipped) == [25]


def test_images_of_many_sizes_are_streamed(device):
    data = imfeed.from_sequence([(noise(6 + index % 3, 7, 3, seed=index), index) for index in range(20)])
    loader, host = pair(data, device)
    assert_same(loader, host, device)
    assert "not stored as pixels of one size" in loader.explain()


def test_only_the_view_is_uploaded_once_and_each_window_sends_once(device, monkeypatch):
    monkeypatch.setattr("imfeed.data.sources.scanning._STORED_PART_BYTES", 7 * 108)
    data = numbered(500).subset([*range(400, 460), 400])
    loader, host = pair(data, device, 4, drop_last=True, fields=("image", "label"))
    kind, sent = type(loader._adapter.transfer), []
    send = kind.send
    monkeypatch.setattr(kind, "send", lambda self, arrays: sent.append(arrays) or send(self, arrays))
    assert_same(loader, host, device)
    (images,) = loader._maker.device._resident.images.claim()
    assert (images.dtype, images.untyped_storage().nbytes()) == (torch.uint8, 60 * 108)
    assert len(sent) == 2  # the plan and the labels, for 15 steps
    assert_same(loader, host, device)
    assert loader._maker.device._resident.images.claim()[0] is images


@pytest.mark.parametrize("free", [1 << 30, 0])
def test_a_batch_is_the_users_own(device, free, monkeypatch):
    set_free_bytes(monkeypatch, free)
    loader, host = pair(numbered(32), device, transforms=[], dtype="uint8", shuffle=False)
    batches = list(loader)
    for tensor in batches[0]:
        tensor.zero_()
    assert all(tensor._version <= 1 and tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in batches[1])
    assert_same(batches[1:], list(host)[1:], device)
    assert_same(loader, host, device)


def test_a_copy_resumes_and_carries_no_pixels_of_the_device(device):
    loader, host = pair(numbered(40), device)
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert "_resident" not in vars(copy._maker.device)
    copy.load_state_dict(loader.state_dict())
    assert_same(copy, list(host)[1:], device)


def test_running_out_of_memory_leads_to_streaming(device, monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(resident.Resident, "__init__", full)
    loader, host = pair(numbered(20), device)
    assert_same(loader, host, device)
    assert "ran out of memory" in loader.explain()


@pytest.mark.parametrize(
    ("size", "free", "held"),
    [(0, 1 << 30, False), ("2.15kB", 1 << 30, False), (2160, 3000, True), ("3 KiB", None, True)],
)
def test_device_cache_size_decides_what_is_held(device, size, free, held, monkeypatch):
    set_free_bytes(monkeypatch, free)
    loader, host = pair(numbered(20), device, device_cache_size=size)
    loader = pickle.loads(pickle.dumps(loader))
    assert_same(loader, host, device)
    assert (loader._maker.device._resident is not None) == held == ("are held until" in loader.explain())
    assert f"{'within' if held else 'more than'} the device_cache_size" in loader.explain()


@pytest.mark.parametrize("size", [-1, "lots", "2XB", True, float("nan")])
def test_a_device_cache_size_that_is_no_size_is_refused(size):
    with pytest.raises((TypeError, ValueError), match="device_cache_size"):
        pair(numbered(20), "cpu", device_cache_size=size)


@pytest.mark.parametrize("kind", ["deep", "tags", "text"])
def test_other_kinds_of_field_reach_the_device(device, kind):
    data, names = numbered(20), ("image", "label")
    if kind == "deep":
        data = imfeed.from_arrays(noise(20, 6, 6, 3) * np.uint16(257), bit_depth="native", layout="NHWC")
    elif kind == "tags":
        data = data.with_fields(label=imfeed.fields.Tags(np.eye(20)[:, :4]), age=np.arange(20.0))
        names += ("age",)
    else:
        data, names = data.with_fields(caption=list("abcdefghijklmnopqrst")), ("caption", *names)
    ours, theirs = (list(loader) for loader in pair(data, device, fields=names))
    if kind == "text":
        assert [batch.caption for batch in ours] == [batch.caption for batch in theirs]
    assert_same(*([batch[kind == "text" :] for batch in each] for each in (ours, theirs)), device)


def test_rays_reach_the_device(device, tmp_path):
    poses = np.tile(np.eye(4, dtype=np.float32), (3, 1, 1))
    np.savez(tmp_path / "scene.npz", images=noise(3, 5, 6, 3), poses=poses, focal=7.0)
    scene = imfeed.nerf.load(tmp_path / "scene.npz", "train")
    options = {"shuffle": True, "to": "torch", "fields": ("origins", "directions", "colors", "id")}
    loaders = imfeed.nerf.RayLoader(scene, 16, device=device, **options), imfeed.nerf.RayLoader(scene, 16, **options)
    assert_same(*loaders, device)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("form", ["NCHW", "NHWC", "channels_last", "NHW"])
def test_augment_on_a_device_equals_the_host(device, dtype, form, monkeypatch):
    images = torch.from_numpy(noise(5, 7, 6, 3)).to(getattr(torch, dtype))
    first = images.permute(0, 3, 1, 2)
    images = {"NCHW": first.contiguous(), "NHWC": images, "channels_last": first, "NHW": images[..., 0]}[form]
    moved = [T.RandomCrop(5, padding=2, fill=9), T.RandomRoll(), T.RandomHorizontalFlip()]
    lists = [moved, [T.Views(moved, [T.Normalize(0.5, 0.3), T.Pad(1)])], [T.Resize(5)]]
    with monkeypatch.context() as on_the_host:
        on_the_host.setattr(ndarrays, "_HOST_DEVICES", ("cpu",))
        expected = [imfeed.augment(images, each, step=3) for each in lists]
    with monkeypatch.context() as without_the_host:
        without_the_host.delattr("imfeed.engine.augmenting._tensor_values")
        results = [imfeed.augment(images.to(device), each, step=3) for each in lists[:2]]
    assert_same([[*results, imfeed.augment(images.to(device), lists[2], step=3)]], [expected], device)
    assert imfeed.augment(images[:0].to(device), moved, step=0).shape == (0, *expected[0].shape[1:])


@pytest.mark.parametrize("free", [1 << 30, None])
def test_no_host_tensor_strays_into_the_work_of_a_device(free, monkeypatch):
    """torch refuses to mix tensors of the meta device with the host's, as it does those of a GPU."""
    set_free_bytes(monkeypatch, free)
    batch = next(iter(pair(numbered(20), "meta", transforms=[T.RandomRoll(), *CIFAR])[0]))
    assert {tensor.device.type for tensor in batch} == {"meta"}
    assert imfeed.augment(batch.image, [T.RandomCrop(4)], step=0).shape == (8, 3, 4, 4)


def test_the_cpu_is_no_device():
    loader, host = pair(numbered(20), "cpu", pin_memory=True)
    assert loader._maker.device is None
    assert "device" not in loader.explain()
    assert_same(loader, host, "cpu")


@pytest.mark.parametrize("name", ["cuda:99", "mps:99", "xpu:99"])
def test_a_device_that_is_not_there_is_refused_at_once(name):
    with pytest.raises(ValueError, match=rf'"{name}", but torch finds \d+ .* out device'):
        pair(numbered(20), name)


def test_a_device_is_counted_but_not_started_before_the_first_batch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 100)
    with monkeypatch.context() as without_a_context:
        without_a_context.delattr(torch.cuda, "_lazy_init")
        loaders = [pair(numbered(20), name)[0] for name in ("cuda", "cuda:99")]
    with pytest.raises(ValueError, match="finds 100 cuda"):
        pair(numbered(20), "cuda:100")
    with pytest.raises(ValueError, match=r'"cuda:99", which torch cannot use here\. Leave out device'):
        next(iter(loaders[1]))


def test_the_host_path_loads_neither_torch_nor_triton():
    code = """
        import sys, imfeed
        images, _ = next(iter(imfeed.Loader(imfeed.load("shapes", "test"), 4)))
        imfeed.augment(images, [], step=0)
        print(sorted({"torch", "triton"} & set(sys.modules)))
    """
    assert run_python(code).strip() == "[]"


class SlowCuda:
    """Stands in for CUDA's streams. A copy is made as late as it may be, from whatever its source then holds."""

    def __init__(self, monkeypatch):
        self.queued, self.made, self.recorded, self.on_side = [], 0, [], False
        empty, to = torch.empty, torch.Tensor.to

        def late_to(source, *arguments, non_blocking=False, **options):
            if not non_blocking:
                return to(source, *arguments, **options)
            assert self.on_side
            self.queued.append((weakref.ref(source), torch.zeros_like(source)))
            return self.queued[-1][1]

        monkeypatch.setattr(torch, "empty", lambda *shape, pin_memory=False, **options: empty(*shape, **options))
        monkeypatch.setattr(torch.Tensor, "to", late_to)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, _: self.recorded.append(tensor))
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: self)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: self)
        monkeypatch.setattr(torch.cuda, "stream", self.side)
        monkeypatch.setattr(torch.cuda, "device", self.chosen)
        self.device = None

    @contextlib.contextmanager
    def chosen(self, device):
        self.device = device
        yield
        self.device = None

    @contextlib.contextmanager
    def side(self, stream):
        assert self.device, "leaving the stream would start a context on whichever GPU is current"
        self.on_side = True
        yield
        self.on_side = False

    def record_event(self):
        cuda, end = self, len(self.queued)

        class Event:
            def query(self):
                return cuda.made >= end

            def synchronize(self):
                for source, target in cuda.queued[cuda.made : end]:
                    assert source() is not None, "a buffer was let go before its copy was made"
                    target.copy_(source())
                cuda.made = max(cuda.made, end)

        return Event()

    def wait_event(self, event):
        event.synchronize()


@pytest.mark.parametrize("free", [1 << 30, 0])
def test_the_cuda_transfer_keeps_its_order_against_late_copies(free, monkeypatch):
    monkeypatch.setattr(ndarrays, "_HOST_DEVICES", ())
    set_free_bytes(monkeypatch, free)
    monkeypatch.setattr(imfeed.Loader, "_window_samples", 4)
    cuda = SlowCuda(monkeypatch)
    side = transfer.CudaTransfer(torch.device("cpu"))
    monkeypatch.setattr(transfer, "_transfer_to", lambda device: side)
    loader, host = pair(numbered(100), "cpu")
    assert_same(loader, host, "cpu")
    assert cuda.made == len(cuda.queued) > 20
    assert {id(target) for _, target in cuda.queued} <= set(map(id, cuda.recorded))

    # Copies that nobody waits for keep their sources, but only a few at a time.
    for value in range(30):
        side.send([np.full(4, value)])
    gc.collect()
    assert sum(source() is not None for source, _ in cuda.queued) == len(cuda.queued) - cuda.made == 8


@pytest.mark.parametrize(("test", "differs"), [([NORMALIZE], False), ([T.Normalize(0.5, 0.5)], True), ([], True)])
def test_the_audit_sees_the_normalisation_that_is_left_to_the_device(device, test, differs):
    rest, held = numbered(16).split(8)
    for loader in pair(held, device, transforms=test):
        report = imfeed.check({"train": pair(rest, device)[0], "test": loader})
        assert ("normalization" in [finding.kind for finding in report.findings]) == differs


def test_augment_refuses_what_would_overflow_float16(device):
    images, normalize = torch.ones(2, 3, 4, 4, dtype=torch.float16, device=device), T.Normalize(0, 2**-20)
    assert (imfeed.augment(images / 1024, normalize, step=0) == 1024).all()
    with pytest.raises(ValueError, match="float16 would turn into infinity"):
        imfeed.augment(images, normalize, step=0)


@pytest.mark.parametrize("sizes", [[(8, 8)], [(8, 8), (5, 9), (20, 7)]], ids=["resident", "streamed"])
def test_buckets_give_the_hosts_batches_and_one_copy_of_the_data_at_most(device, sizes):
    images = [noise(*sizes[at % len(sizes)], 3, seed=at) for at in range(30)]
    data = imfeed.from_sequence(images).cache() if len(sizes) > 1 else imfeed.from_arrays(np.stack(images))
    buckets, transforms = [(4, 8), (8, 8), (8, 4)], [T.ToBucket(), T.RandomHorizontalFlip(), NORMALIZE]
    host = imfeed.Loader(data, 4, shuffle=True, to="torch", buckets=buckets, transforms=transforms, fields=FIELDS)
    loader = host.replace(device=device)
    assert_same(loader, host, device)
    assert sum(bool(vars(maker.device).get("_resident")) for maker in loader._makers) == (len(sizes) == 1)
