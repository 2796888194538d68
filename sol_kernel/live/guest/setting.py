"""Makes the sandbox's process look like the kernel's: its working folder, and where it imports from."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def enter(plan: Mapping[str, Any]) -> Path:
    """Returns the file that holds the code. The process must still be at the root of the tree."""
    root = Path.cwd()
    sys.path[:0] = [os.path.normpath(root / folder) for folder in plan["import_path"]]
    sys.path.append(plan["modules"])
    (root / plan["cwd"]).mkdir(parents=True, exist_ok=True)
    os.chdir(root / plan["cwd"])
    return root / str(plan["file"])
