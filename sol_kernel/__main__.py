import sys

from sol_kernel.cli import main

sys.exit(main())
