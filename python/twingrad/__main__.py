"""The `twingrad` command."""

import os
import signal
import sys

from twingrad import _core


def main() -> None:
    # The command never returns to Python, whose handlers would leave these unanswered.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(_core.run_command([os.fsencode(word) for word in sys.argv[1:]]))


if __name__ == "__main__":
    main()
