"""Starts the `sol-kernel` command."""

import sys

from sol_kernel.base.refusal import Refusal
from sol_kernel.base.systems import refuse_windows
from sol_kernel.serving.status import Status


def main() -> int:
    """Returns the exit status."""
    try:
        refuse_windows()
    except Refusal as refusal:
        print(f"sol-kernel: {refusal}", file=sys.stderr)
        return 1
    try:
        from sol_kernel import cli  # it needs modules that Windows lacks

        return cli.main()
    except KeyboardInterrupt:
        print("sol-kernel: Interrupted.", file=sys.stderr)
        return Status.INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
