"""The data side of radiance fields: posed images, their rays, and batches of rays.

Poses are camera-to-world in OpenGL's axes: x points right, y up, and the camera looks along -z.
"""

from imfeed.nerf._loader import RayLoader
from imfeed.nerf._opening import load
from imfeed.nerf._points import chunks, positional_encoding, rays, sample_along
from imfeed.nerf._scene import Scene, View

__all__ = ["RayLoader", "Scene", "View", "chunks", "load", "positional_encoding", "rays", "sample_along"]
