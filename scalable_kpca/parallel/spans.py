"""Cutting a range into pieces."""


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step`, the last one shorter."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def even_spans(length: int, most: int, multiple: int = 1) -> list[slice]:
    """As few slices of at most about `most` as will do, all of nearly one size."""
    n_spans = ceil_div(length, most)
    return spans(length, round_up(ceil_div(length, n_spans), multiple))


def extent(span: slice) -> int:
    return span.stop - span.start


def ceil_div(number: float, divisor: float) -> int:
    """The quotient, rounded up. Unlike `math.ceil(number / divisor)`, it is exact."""
    quotient, remainder = divmod(number, divisor)
    return int(quotient) + 1 if remainder else int(quotient)


def round_up(number: int, multiple: int) -> int:
    return ceil_div(number, multiple) * multiple
