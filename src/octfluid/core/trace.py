"""Say where an error arose, without anything that it says."""

import traceback


def trace_of(error: BaseException) -> str:
    """An error's type and the lines of code that led to it. Its message might quote a header."""
    frames = [
        f"\n  {frame.f_globals.get('__name__')}, line {line}, in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    trace = type(error).__name__ + "".join(frames)
    earlier = error.__cause__ or error.__context__
    return f"{trace}\n after {trace_of(earlier)}" if earlier else trace
