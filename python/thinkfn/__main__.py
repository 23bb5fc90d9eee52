"""The `thinkfn` command, which is the same Rust code as the stand-alone program."""

import signal
import sys

from ._native import run_command


def main() -> int:
    # Python's own handler would only note a Ctrl-C, for Python code that isn't running.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv, sys.executable)


if __name__ == "__main__":
    sys.exit(main())
