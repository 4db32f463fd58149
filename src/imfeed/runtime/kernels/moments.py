"""Exact sums of pixel values and of their squares."""

from imfeed.runtime.kernels.memory import helper, int64_at, uint8_at, widened


@helper
def _sums(first: int, stride: int, count: int) -> tuple[int, int]:
    values, total, squares = uint8_at(first), 0, 0
    for index in range(count):
        value = widened(values[index * stride])
        total += value
        squares += value * value
    return total, squares


def moments(addresses: int, layouts: int, layout_stride: int, count: int, channels: int, totals: int) -> int:
    """Add the channels' sums, then their sums of squares, to the int64 `totals`. Return the number of pixels."""
    pixels = 0
    for sample in range(count):
        layout = int64_at(layouts + sample * layout_stride)
        rows, columns, row_stride, column_stride = layout[0], layout[1], layout[2], layout[3]
        pixels += rows * columns
        if row_stride == columns * column_stride:
            rows, columns = 1, rows * columns
        for channel in range(channels):
            for row in range(rows):
                first = int64_at(addresses)[sample] + row * row_stride + channel * layout[4]
                total, squares = _sums(first, column_stride, columns)
                int64_at(totals)[channel] += total
                int64_at(totals)[channels + channel] += squares
    return pixels
