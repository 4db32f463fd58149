"""`from_torchvision`, against what the translated pipelines themselves give."""

import pickle

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from image_files import scenery
from support import extra, noise, pretrained, real, run_python

# Arguments that differ from the defaults, and from each other.
CALLS = [
    "Resize(20, BICUBIC, 31)",
    "Resize((20, 9))",
    "RandomResizedCrop((8, 9), (0.2, 0.9), (0.5, 1.5), BICUBIC)",
    "RandomResize(9, 20, BICUBIC)",
    "RandomShortestSize([9, 12], 30, BICUBIC)",
    "ScaleJitter((30, 20), (0.5, 1.5), BICUBIC)",
    "RandomZoomOut((1, 2, 3), (1.5, 2), 0.3)",
    "RandomCrop((8, 9), (1, 2, 3, 4), True, 7, 'edge')",
    "RandomCrop(8, (1, 2), fill=(1, 2, 3))",
    "RandomCrop(8)",
    "CenterCrop((8, 9))",
    "Pad((1, 2, 3, 4), 9, 'reflect')",
    "FiveCrop((8, 9))",
    "TenCrop(8, True)",
    "RandomHorizontalFlip(0.2)",
    "RandomVerticalFlip(0.3)",
    "RandomRotation((-3, 9), BILINEAR, False, (2, 3), 5)",
    "RandomAffine(9, (0.1, 0.2), (0.5, 2), (1, 2, 3, 4), BILINEAR, 5, (2, 3))",
    "RandomAffine(9, shear=4)",
    "RandomPerspective(0.3, 0.7, BICUBIC, 5)",
    "ColorJitter(0.1, 0.2, (0.5, 0.9), 0.4)",
    "RandomPhotometricDistort((0.1, 2), (0.2, 3), (0.3, 4), (-0.1, 0.2), 0.3)",
    "Grayscale(3)",
    "RandomGrayscale(0.3)",
    "RandomChannelPermutation()",
    "GaussianBlur((3, 5), (0.5, 1))",
    "GaussianNoise(0.1, 0.2, False)",
    "RandomAdjustSharpness(2, 0.3)",
    "RandomAutocontrast(0.3)",
    "RandomEqualize(0.3)",
    "RandomInvert(0.3)",
    "RandomPosterize(3, 0.3)",
    "RandomSolarize(99, 0.3)",
    "RandomErasing(0.3, (0.1, 0.2), (0.5, 3), (1, 2, 3))",
    "RandomErasing(value='random')",
    "RandAugment(3, 4, 11, BILINEAR, 5)",
    "TrivialAugmentWide(11, BILINEAR, [1, 2, 3])",
    "AutoAugment(SVHN, BILINEAR, 5)",
    "RandomApply([RandomInvert(0.3), CenterCrop(3)], 0.2)",
    "RandomChoice([RandomInvert(0.3), Compose([CenterCrop(3), Grayscale(3)])], [0.25, 0.75])",
    "RandomIoUCrop(0.2, 0.9, 0.4, 3, [0.1, 0.5], 7)",
    "SanitizeBoundingBoxes(2, 9)",
    "MixUp(alpha=0.3, num_classes=7)",
    "CutMix(alpha=0.3)",
]


def test_every_transform_keeps_its_arguments(v2):
    v1, modes = extra("torchvision.transforms"), v2.InterpolationMode
    constants = {"BICUBIC": modes.BICUBIC, "BILINEAR": modes.BILINEAR, "SVHN": v2.AutoAugmentPolicy.SVHN}
    names = {call.partition("(")[0] for call in CALLS}
    assert {name for name in T.__all__ if hasattr(v2, name)} - names == {"Compose", "Normalize", "Transform"}
    for call in CALLS:
        for library in (v1, v2) if hasattr(v1, call.partition("(")[0]) else (v2,):
            assert T.from_torchvision(eval(call, vars(library) | constants)) == [eval(call, vars(T) | constants)], call


def assert_same_batch(theirs, tolerance=1e-5, given=Image.fromarray, images=None):
    images = scenery(3, 60)[:, :41] if images is None else images
    loader = imfeed.Loader(imfeed.from_arrays(images), len(images), transforms=theirs, layout="NCHW")
    expected = np.stack([theirs(given(image)) for image in images])
    np.testing.assert_allclose(loader.batch(0, 0).image, expected, atol=tolerance, rtol=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loader)).batch(0, 0).image, loader.batch(0, 0).image)
    return loader


def test_units_after_each_conversion(v2):
    torch, v1, kinds = extra("torch"), extra("torchvision.transforms"), extra("torchvision.tv_tensors")
    to_floats = [v2.ToImage(), v2.ToDtype({kinds.Image: torch.float32, "others": None}, scale=True)]
    for steps in (
        [v1.Pad(2, 128), v1.ToTensor(), v1.Pad(1, 0.3), v1.Normalize([0.4] * 3, [0.2] * 3), v1.Pad(1, 1)],
        [*to_floats, v2.RandomSolarize(0.501, 1), v2.RandomApply([v2.Pad((3, 0, -3, 0), {"others": 1})], 1)],
        [v1.PILToTensor(), v1.Pad(1, 7), v1.ConvertImageDtype(torch.float32), v1.Pad(1, -2.5)],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.Pad(1, 99.5), v2.Normalize([123] * 3, [58] * 3)],
        [v1.ToTensor(), v1.CenterCrop(9), v1.ToPILImage(), v1.Pad(1, (9, 8, 7)), v1.ToTensor()],
        [v2.Grayscale(), v2.RGB(), v2.RandomChoice([v2.Identity()]), *to_floats],
    ):
        assert assert_same_batch(v2.Compose(steps), 1e-4).show().width > 0
    on_floats = torch.nn.Sequential(v1.Pad(1, 0.5), v1.Normalize([0.4], [0.2]))
    assert_same_batch(on_floats, given=v1.functional.to_tensor)


def test_pixels_stay_8_bit_unless_a_number_needs_floats(v2):
    v1 = extra("torchvision.transforms")
    found = T.from_torchvision([v1.ToTensor(), v1.RandomErasing(), v1.Normalize(0.5, 0.5), v1.RandomErasing(value=2)])
    assert found == [T.RandomErasing(), T.Normalize(0.5, 0.5), T.RandomErasing(value=2)]
    noisy = T.from_torchvision([v1.ToTensor(), v1.RandomErasing(1, value="random")])
    found = imfeed.augment(np.zeros((99, 20, 20, 3), np.uint8), noisy, step=0)
    assert (found[found != 0].mean(), found[found != 0].std()) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.filterwarnings("ignore:Anti-alias option")
@pytest.mark.parametrize("antialias", [None, False, True])
def test_antialiasing_depends_on_whether_the_image_is_pillows(v2, antialias):
    v1, images = extra("torchvision.transforms"), noise(2, 40, 50, 3)
    resize = v1.Resize(9, antialias=antialias)
    assert_same_batch(v1.Compose([resize, v1.ToTensor()]), images=images)
    assert_same_batch(v1.Compose([v1.ToTensor(), resize]), 1.01 / 255, images=images)


def test_the_transforms_of_pretrained_weights(v2):
    assert_same_batch(extra("torchvision.models").ResNet50_Weights.DEFAULT.transforms())
    models = extra("torchvision.models")
    assert_same_batch(models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms())
    assert_same_batch(models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=20))
    aliased = models.ResNet18_Weights.DEFAULT.transforms(resize_size=12, crop_size=9, antialias=None)
    assert_same_batch(aliased)
    assert_same_batch(v2.Compose([v2.ToImage(), aliased]), 0.02)


def test_what_the_loader_delivers_otherwise_gets_a_warning(v2):
    data, modes = imfeed.from_arrays(noise(2, 4, 4, 3)), v2.InterpolationMode
    with pytest.warns(imfeed.DataWarning, match='end in 8-bit tensors.*float32 on 0..1. Pass dtype="uint8"'):
        imfeed.Loader(data, transforms=v2.Compose([v2.PILToTensor(), v2.CenterCrop(2)]))
    imfeed.Loader(data, transforms=v2.PILToTensor(), dtype="uint8")
    with pytest.warns(imfeed.DataWarning, match="Write NEAREST_EXACT"):
        T.from_torchvision([v2.ToImage(), v2.Resize(3, modes.NEAREST)])
    T.from_torchvision([v2.Resize(3, modes.NEAREST), v2.ToImage(), v2.Resize(3, modes.NEAREST_EXACT)])


def test_an_attribute_that_was_changed_counts_as_it_does_in_torchvision(v2):
    v1 = extra("torchvision.transforms")
    pad, resize = v1.Pad(2), v2.Resize(9)
    pad.fill, resize.size = 99, 20
    assert_same_batch(v1.Compose([pad, resize, v1.ToTensor()]))
    for theirs, name, value in (
        (v2.Pad(2), "fill", 99),
        (v2.RandAugment(), "fill", (1, 2, 3)),
        (v2.RandomResizedCrop(9), "ratio", (1, 1)),
        (v2.MixUp(), "alpha", 0.2),
    ):
        setattr(theirs, name, value)
        with pytest.raises(TypeError, match=f"its {name} was changed after it was made"):
            T.from_torchvision(theirs)


@pytest.mark.parametrize(
    "arguments",
    [
        {"input_size": 24, "interpolation": "bicubic", "crop_pct": 0.95},
        {"input_size": (3, 20, 31)},
        {"input_size": 24, "crop_mode": "squash", "crop_border_pixels": 3, "interpolation": "lanczos"},
        {"input_size": 24, "crop_mode": "border", "crop_pct": 1},
        {"input_size": 24, "is_training": True, "no_aug": True},
    ],
)
def test_timms_evaluation_transforms(timm, arguments):
    assert_same_batch(timm.create_transform(**arguments))


def test_a_transform_for_timms_prefetcher_gets_a_warning_unless_it_is_completed(timm):
    theirs = timm.create_transform(24, use_prefetcher=True)
    with pytest.warns(imfeed.DataWarning, match="use_prefetcher=False"):
        T.from_torchvision(theirs)
    assert T.from_torchvision([theirs, T.Normalize(0.5, 0.5)])[-2:] == [T.CenterCrop(24), T.Normalize(0.5, 0.5)]


def test_a_loader_that_is_replaced_follows_timms_switch_for_mixing(timm):
    mixup, data = timm.Mixup(num_classes=2, label_smoothing=0.2), imfeed.from_arrays(noise(2, 4, 4, 3), [0, 1])
    loader = imfeed.Loader(data, 2, transforms=mixup)
    assert loader.batch(0, 0).label.max() < 0.9
    mixup.mixup_enabled = False
    np.testing.assert_allclose(loader.replace(transforms=mixup).batch(0, 0).label, [[0.9, 0.1], [0.1, 0.9]], 1e-6)


def test_timms_mixup_of_tags_needs_no_number_of_classes(timm):
    data = imfeed.from_arrays(noise(2, 4, 4, 3), np.array([[1, 0, 1], [1, 0, 1]]), label_type="tags")
    found = imfeed.Loader(data, 2, transforms=timm.Mixup(multi_label=True)).batch(0, 0).label
    np.testing.assert_allclose(found, [[0.95, 0.05, 0.95]] * 2, 1e-6)


def test_what_has_no_equivalent_is_named_with_how_to_wrap_it(v2, timm):
    v1, torch = extra("torchvision.transforms"), extra("torch")

    def sepia(image):
        return image

    nested = v2.RandomApply([v2.JPEG(50), v2.ToImage()])
    with pytest.raises(TypeError, match=r"of sepia, nor of JPEG, nor of ToImage \(it is left to chance\)\. .*T.Map\("):
        imfeed.Loader(imfeed.from_arrays(noise(2, 4, 4, 3)), transforms=v2.Compose([sepia, nested]))
    for theirs, message in (
        (v1.Resize(9, v1.InterpolationMode.HAMMING), "Resize .*'hamming'"),
        (v1.Lambda(sepia), "of Lambda"),
        (torch.nn.Linear(2, 2), "of Linear"),
        (v2.ToDtype(torch.int16, scale=True), "it makes int16 here"),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.ToPILImage()], "it makes uint8 here"),
        ([v1.ToTensor(), T.Cutout(3, fill=128)], "on 0..1 or on 0..255"),
        ([v2.Pad(2, 128), v2.Normalize([0.5], [0.5])], "Pad .before a Normalize with no ToTensor"),
        ([v1.ToTensor(), T.Map(lambda image, rng: image * 2 - 1)], "Map .it stands after ToTensor"),
        ([v2.ToDtype(torch.float32), v1.ToTensor()], "ToDtype .it has no effect on Pillow images"),
        (timm.create_transform(32, True, re_prob=0.5, re_num_splits=2), "spares a part"),
        (timm.create_transform(32, patchify=True), "of Patchify"),
    ):
        with pytest.raises(TypeError, match=message):
            T.from_torchvision(theirs)
    wrapped = T.Map(lambda image, rng: v1.Grayscale(3)(Image.fromarray(image)))
    assert T.from_torchvision(v1.Compose([wrapped, v1.ToTensor()])) == [wrapped]


def test_a_subclass_is_translated_only_if_it_changes_no_behaviour(v2):
    class Preset(v2.CenterCrop):
        def __init__(self):
            super().__init__(7)

    class Other(Preset):
        def transform(self, image, params):
            return image

    class Pipeline(extra("torchvision.transforms").Compose):
        def __call__(self, image):
            return image

    assert T.from_torchvision(Preset()) == [T.CenterCrop(7)]
    hooked, patched, changed = Preset(), Preset(), extra("torchvision.transforms").AutoAugment()
    hooked.register_forward_hook(lambda *_: None)
    patched.forward = abs
    changed.policies.pop()
    for theirs, message in (
        (Other(), r"Other \(it overrides CenterCrop's transform\)"),
        (Pipeline([]), "overrides Compose's __call__"),
        (hooked, "by a hook"),
        (patched, "CenterCrop's forward"),
        (changed, "pairs of operations were changed"),
    ):
        with pytest.raises(TypeError, match=message):
            T.from_torchvision(theirs)


def test_neither_library_is_imported():
    code = "import sys; from imfeed import transforms as T; T.from_torchvision([T.Pad(1)]); "
    run_python(code + "assert not {'torch', 'torchvision', 'timm'} & set(sys.modules)")


def test_a_pretrained_resnet_predicts_the_same_through_both(v2, timm, monkeypatch):
    torch = extra("torch")
    model = extra("timm").create_model(pretrained("resnet18.a1_in1k", monkeypatch), pretrained=True).eval()
    theirs = timm.create_transform(**timm.resolve_model_data_config(model))
    photos = extra("torchvision.datasets").ImageFolder(real("photos"), theirs)
    expected = torch.stack([image for image, _ in photos])
    data = imfeed.load(real("photos"), "train", channels=3, exif_rotate=False)
    found = imfeed.Loader(data, len(data), transforms=theirs, to="torch").batch(0, 0).image
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    with torch.inference_mode():
        ours, timms = model(found[::3]), model(expected[::3])
    assert ours.argmax(1).tolist() == timms.argmax(1).tolist()
    assert len(ours.argmax(1).unique()) > 10
    torch.testing.assert_close(ours, timms, atol=1e-3, rtol=0)
