"""The data side of radiance fields: posed images, their rays, and batches of rays.

Poses are camera-to-world in OpenGL's axes: x points right, y up, and the camera looks along -z.
"""

from imfeed.nerf.points import chunks, positional_encoding, rays, sample_along
from imfeed.nerf.ray_loader import RayLoader
from imfeed.nerf.scene import Scene, View
from imfeed.nerf.scene_loading import load

__all__ = ["RayLoader", "Scene", "View", "chunks", "load", "positional_encoding", "rays", "sample_along"]
