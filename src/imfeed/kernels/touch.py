"""Operations that change 8-bit images in place, each sample by its own operation and figures."""

from imfeed.kernels.codes import DONE
from imfeed.kernels.memory import helper, int64_at, uint8_at
from imfeed.kernels.views import number_at
from imfeed.plan.operations import GREY


@helper
def _to_grey(image: int, area: int) -> None:
    red, green, blue = uint8_at(image), uint8_at(image + area), uint8_at(image + 2 * area)
    for at in range(area):
        red[at] = green[at] = blue[at] = (red[at] * 19595 + green[at] * 38470 + blue[at] * 7471 + 0x8000) >> 16


def touch(count: int, addresses: int, layouts: int, layout_stride: int, columns: int, first: int, channels: int) -> int:
    """The images are planar and contiguous. The first of the plan's columns holds the operation."""
    for sample in range(count):
        layout = int64_at(layouts + sample * layout_stride)
        if number_at(columns, first + sample) == GREY and channels >= 3:
            _to_grey(int64_at(addresses)[sample], layout[0] * layout[1])
    return DONE
