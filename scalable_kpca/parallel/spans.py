"""Cutting a range into pieces."""


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step`, the last one shorter."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def even_spans(length: int, most: int, multiple: int = 1) -> list[slice]:
    """As few slices of at most about `most` as will do, all of nearly one size."""
    return spans(length, round_up(-(-length // -(-length // most)), multiple))


def extent(span: slice) -> int:
    return span.stop - span.start


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
