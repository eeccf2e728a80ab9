"""Integer arithmetic that reads better with a name."""


def round_up(number: int, multiple: int) -> int:
    """Return the first multiple of `multiple` that is at least `number`: (7, 5) gives 10."""
    return -(-number // multiple) * multiple
