"""How often any kind of job tries again, and how long it waits first."""

RETRIES = 8


def back_off_s(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures, RETRIES), 30.0)
