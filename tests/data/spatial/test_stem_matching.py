import pytest

from imfeed.data.spatial.stem_matching import matched_by_stem


@pytest.mark.parametrize(
    ("images", "files", "expected"),
    [
        ("1.jpg 10.jpg 2.jpg 1.jpg", "2.png 1.png", [1, -1, 0, 1]),
        ("a.b.jpg a.c.jpg", "a.c_mask.png a.b_mask.png", [1, 0]),
        ("a.jpg B.JPG c.jpg", "mask_c.npy b-Seg.png a.jpg.png a_depth.png", [2, 1, 0]),
        ("img1.jpg 7.color.jpg", "7.mask.png mask1.png", [1, 0]),
        ("a.jpg a_mask.jpg", "a_mask.png", [-1, 0]),
        ("/x/u_1_leftImg8bit.png", "u/u_1_gtFine_color.png u/u_1_gtFine_labelIds.png", [1]),
        ("21_training.tif 22_training.tif", "22_manual1.gif 21_manual1.gif", [1, 0]),
        ("a_1.jpg b_1.jpg", "a_2.png b_2.png", [-1, -1]),
        ("/d/cat/1.jpg /d/dog/1.jpg", "dog/1.png cat/1.png", [1, 0]),
        ("/d/cat/1.jpg /d/dog/1.jpg", "cat/1.png", [0, -1]),
        ("/d/dog/1.jpg", "cat/1.png dog/2.png", [-1]),
        ("/d/t1/images/1.jpg /d/t2/images/1.jpg", "t2/masks/1.png t1/masks/1.png", [1, 0]),
        ("/d/1.jpg /d/2.jpg", "part1/2.png part2/1.png", [1, 0]),
        ("e\u0301.jpg", "\xe9.png", [0]),
    ],
)
def test_matches(images, files, expected):
    matches = matched_by_stem(images.split(), files.split(), "segmentation")
    assert (matches.ids.tolist(), matches.doubts) == (expected, {})


@pytest.mark.parametrize(
    ("images", "files", "doubt"),
    [
        ("cat/1.jpg dog/1.jpg", "1.png", "but so does dog/1.jpg"),
        ("1.jpg", "1.png 1.bmp", "both 1.png and 1.bmp"),
        ("1.jpg", "a/1.png b/1.png", "both a/1.png and b/1.png"),
    ],
)
def test_an_ambiguous_name_matches_nothing(images, files, doubt):
    matches = matched_by_stem(images.split(), files.split(), "segmentation")
    assert matches.ids.max() == -1
    assert doubt in matches.doubts[0]
