"""Small made-up NeRF scenes in every format, and camera maths that owes nothing to imfeed's."""

import json

import numpy as np
from PIL import Image

from support import noise

HEIGHT, WIDTH, FOCAL = 12, 16, 20.0
ANGLE = 2 * np.arctan(WIDTH / 2 / FOCAL)


def poses(count, seed=0):
    """Cameras at distance 4 that look at the origin."""
    result = np.tile(np.eye(4), (count, 1, 1))
    rotations = np.linalg.qr(np.random.default_rng(seed).normal(size=(count, 3, 3)))[0]
    result[:, :3, :3] = rotations * np.linalg.det(rotations)[:, None, None]
    result[:, :3, 3] = 4 * result[:, :3, 2]
    return result


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)


def write_npz(path, count=5, **changes):
    images = noise(count, HEIGHT, WIDTH, 3)
    arrays = {"images": images / np.float32(255), "poses": poses(count).astype(np.float32), "focal": FOCAL} | changes
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
    return images


def write_blender(folder, split="train", count=3, seed=0):
    images = noise(count, HEIGHT, WIDTH, 4, seed=seed)
    frames = []
    for number, pose in enumerate(poses(count, seed)):
        save_image(folder / split / f"r_{number}.png", images[number])
        frames.append({"file_path": f"./{split}/r_{number}", "transform_matrix": pose.tolist()})
    (folder / f"transforms_{split}.json").write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}))
    return images


def write_nerfstudio(folder, each=({}, {}, {}), **top):
    """A frame for each of the mappings, which hold its own keys."""
    top = {"fl_x": FOCAL, "w": WIDTH, "h": HEIGHT} | top
    frames, images = [], []
    for number, (keys, pose) in enumerate(zip(each, poses(len(each)), strict=True)):
        images.append(noise(int((top | keys)["h"]), int((top | keys)["w"]), 3, seed=number))
        save_image(folder / "images" / f"{number:02}.png", images[-1])
        frames.append({"file_path": f"images/{number:02}.png", "transform_matrix": pose.tolist()} | keys)
    (folder / "transforms.json").write_text(json.dumps(top | {"frames": frames}))
    return images


def write_llff(folder, count=3):
    images, rows = noise(count, HEIGHT, WIDTH, 3), []
    for number, pose in enumerate(poses(count)):
        save_image(folder / "images" / f"{number:02}.png", images[number])
        right, up, back, position = pose[:3].T
        matrix = np.stack([-up, right, back, position, [HEIGHT, WIDTH, FOCAL]], axis=1)
        rows.append([*matrix.ravel(), 2 + number, 20 + number])
    np.save(folder / "poses_bounds.npy", rows)
    return images


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def projected(points, pose, fx, fy, cx, cy, k1=0, k2=0, k3=0, k4=0, p1=0, p2=0):
    """The column, row and depth at which a camera sees points of the world, by OpenCV's model."""
    local = (points - pose[:3, 3]) @ np.linalg.inv(pose[:3, :3]).T
    depth = -local[..., 2]
    x, y = local[..., 0] / depth, -local[..., 1] / depth
    r2 = x**2 + y**2
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4
    seen_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
    seen_y = y * radial + p1 * (r2 + 2 * y**2) + 2 * p2 * x * y
    return fx * seen_x + cx, fy * seen_y + cy, depth


def assert_projects_back(scene, index, pose, *camera, **distortion):
    """A point on each pixel's ray is seen at that pixel, in both conventions."""
    for shift in (0, 0.5):
        origins, directions = scene.rays(index, pixel_centers=bool(shift))
        columns, rows, depth = projected(origins + 3.0 * directions, pose, *camera, **distortion)
        np.testing.assert_allclose([rows, columns], np.indices(rows.shape) + shift, atol=1e-3)
        np.testing.assert_allclose(depth, 3, rtol=1e-5)
