"""NeRF scenes in each layout."""

import numpy as np

from fuzz.targets.arrays import npy, with_header_lengths
from fuzz.targets.packing import as_zip, files_in, members
from fuzz.trials import Case
from imfeed import nerf

import scenes
from support import noise


def _read_scene(path, on_error):
    for scene in nerf.load(path, on_error=on_error).values():
        for number in range(len(scene)):
            view = scene.view(number)
            assert all(np.isfinite(each).all() for each in (*view, *scene.rays(number))), (
                "A view or a ray is not finite."
            )
        fields = ("origins", "directions", "colors", "alpha", "view")
        list(nerf.RayLoader(scene, 256, shuffle=True, fields=fields, threads=0))


def scene_cases(folder):
    def rounded(content):
        for frame in content["frames"]:
            frame["transform_matrix"] = np.round(frame["transform_matrix"], 1).tolist()

    scenes.write_blender(folder / "blender", count=1)
    scenes.edit_json(folder / "blender" / "transforms_train.json", rounded)
    yield Case(files_in(folder / "blender", "transforms_train.json"), _read_scene)
    lens = {"cx": 8, "cy": 6, "k1": 0.01, "p1": 0.01, "camera_model": "OPENCV", "test_filenames": ["images/01.png"]}
    scenes.write_nerfstudio(folder / "studio", ({"fl_y": 21, "distortion_params": [0] * 6}, {"x_fov": 40}), **lens)
    scenes.edit_json(folder / "studio" / "transforms.json", rounded)
    yield Case(files_in(folder / "studio", "transforms.json"), _read_scene)
    scenes.write_llff(folder / "llff", count=2)
    yield Case(files_in(folder / "llff", "poses_bounds.npy"), _read_scene, with_header_lengths)
    arrays = {"images": noise(2, 2, 2, 3) / np.float32(255), "poses": scenes.poses(2), "focal": 20.0}
    content = members({f"{key}.npy": npy(array) for key, array in arrays.items()})
    yield Case({"a.npz": content}, _read_scene, lambda parts: as_zip(with_header_lengths(parts)))
