"""Renders the targets of planned samples, by replaying the geometry that their images were given."""

from dataclasses import replace

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.moves import Flip, Move, Normalization, Reframe, Scale, Warp, Windowing
from imfeed.engine.plan.stages import Plan, Step, sides_of
from imfeed.engine.plan.units import Units
from imfeed.engine.render.cpu.remapping import MapRenderer
from imfeed.engine.render.output import cut_up
from imfeed.runtime.kernels.operations import NOTHING

MAP_OUTPUTS = {"segmentation": "int64", "depth": "float32"}


def map_renderer(geometry: Geometry, name: str) -> MapRenderer:
    field = geometry.targets.fields[name]
    return MapRenderer(geometry, geometry.targets.maps[name], geometry.fill_of(name), MAP_OUTPUTS[field.kind])


def followed_objects(geometry: Geometry, name: str) -> list[dict[str, Array]]:
    """Each sample's dict, before any FormatObjects."""
    source = geometry.objects[name].table
    table, rows = geometry.objects[name].finished(geometry.targets.fields[name].flip_pairs or ())
    if source.masks is None:
        return table.dicts()
    owners, flat = table.owners, np.empty(0, np.uint8)
    if len(rows):
        places = zip(owners.tolist(), (rows - source.starts[owners]).tolist(), strict=True)
        pixels = Pixels.of_images([source.masks[owner][place, ..., np.newaxis] for owner, place in places])
        flat = MapRenderer(geometry, pixels, 0, "uint8", owners).as_flat_array()
    shapes = np.column_stack([np.diff(table.starts), geometry.sizes]).tolist()
    return replace(table, masks=cut_up(flat, shapes)).dicts()


def units_of(geometry: Geometry, name: str) -> Units:
    """Those of a second image as it is stored."""
    return Units.of(geometry.targets.bit_depths.get(name))


def second_image_plan(geometry: Geometry, name: str, *, to_float: bool) -> Plan:
    """The image's moves, IntensityWindow and Normalize, at the second image's scale."""
    targets = geometry.targets
    scale, own = targets.scales[name], targets.fields[name].normalize
    builder = PlanBuilder(*sides_of(targets.sizes * scale), targets.maps[name].channels, units=units_of(geometry, name))
    remedy = f"Give it its own: with_fields({name}=imfeed.fields.Image(normalize=(mean, std)))."
    for move in geometry.moves:
        builder.name = move.name
        if isinstance(move, Windowing):
            if not own and builder.units.white == move.white:
                ends = (_for_channels(each, builder, name, remedy) for each in (move.low, move.high))
                builder.window(*(builder.per_channel("low", each) for each in ends))
        elif not isinstance(move, Normalization):
            _replay(move, builder, scale, name)
        elif not own:
            builder.normalize(*(_for_channels(each, builder, name, remedy) for each in (move.scale, move.bias)))
        elif builder.units.white:
            builder.normalize(*own)
    if own and to_float and builder.units.white:
        builder.name = f"The normalize= of {name!r}"
        builder.normalize(*own)
    return builder.finish(to_float=to_float)


def _replay(move: Move, builder: PlanBuilder, scale: int, name: str) -> None:
    height, width = (side * scale for side in move.after)
    if isinstance(move, Flip):
        builder.flip(move.axis, move.where)
    elif isinstance(move, Scale):
        builder.resize(height, width, move.kind)
    elif isinstance(move, Warp):
        fill = move.step.fill and builder.colour("fill", _own_fill(move.step.fill, move.units, builder, name))
        operation = np.where(move.where, move.step.operation, NOTHING) if move.where.ndim else move.step.operation
        builder.in_place(Step(operation, _scaled_warp(move.step.parameters, scale), fill))
    elif isinstance(move, Reframe):
        top, left = move.top * scale, move.left * scale
        if move.border == "none":
            builder.crop(top, left, height, width)
        elif move.border == "wrap":
            builder.roll(left)
        elif move.border == "reflect" and scale > 1:
            raise ValueError(
                f"{move.name} mirrors about the outermost pixels, which lie elsewhere in the larger {name!r}. "
                'Use padding_mode="symmetric".'
            )
        else:
            sides = -left, -top, width + left - builder.width, height + top - builder.height
            builder.pad(sides, move.border, move.fill and _own_fill(move.fill, move.units, builder, name))


def _own_fill(fill: tuple[float, ...], units: Units, builder: PlanBuilder, name: str) -> tuple[float, ...]:
    """The same share of white as the image's fill, which is in the numbers of its pixels."""
    own = builder.units
    factor = (own.white or 1) / (255 if units.eight_bit else 1)
    values = (value * factor for value in _for_channels(fill, builder, name))
    return tuple(min(max(round(value), 0), 255) if own.eight_bit else value for value in values)


def _scaled_warp(parameters: Array, scale: int) -> Array:
    a, b, c, d, e, f, height, width, g, h = parameters.T
    shift, g, h = (scale - 1) / 2, g / scale, h / scale
    last = 1 - (g + h) * shift
    c, f = scale * c + shift * (last - a - b), scale * f + shift * (last - d - e)
    a, b, c, d, e, f, g, h = np.array([a + shift * g, b + shift * h, c, d + shift * g, e + shift * h, f, g, h]) / last
    return np.stack([a, b, c, d, e, f, height * scale, width * scale, g, h], axis=1)


def _for_channels(
    values: tuple[float, ...], builder: PlanBuilder, name: str, remedy: str = "Give it one number as its fill."
) -> tuple[float, ...]:
    if len(set(values)) > 1 and len(values) != builder.channels:
        raise ValueError(
            f"{builder.name} has values for {len(values)} channels, but the field {name!r} has {builder.channels}. "
            f"{remedy}"
        )
    return values if len(values) == builder.channels else values[:1]
