"""The `tower-harness` program, as a console script."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # Python's handler only sets a flag, which nothing would read until the program had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A standard stream that is closed would give its number to the next file or socket.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    return _native.main(os.path.abspath(sys.argv[0]), sys.argv)
