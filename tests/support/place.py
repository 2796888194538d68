"""A sandbox with no episode around it, for tests of single system calls."""

from sol_kernel.base.masking import Masker
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, installation_of

PRELUDE = """
import ctypes, errno, os, signal, sys, threading

def errno_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OSError as error:
        return error.errno
    return 0
"""


class Place:
    """A workspace, a folder that it can read and one that it cannot, each with one file."""

    def __init__(self, sandbox, top):
        self.sandbox = sandbox
        # The last two names start like the workspace's, which must not make them part of it.
        self.inside, self.readable, self.hidden = (top / name / "file" for name in ("work", "work-tools", "work2"))
        for file in (self.inside, self.readable, self.hidden):
            file.parent.mkdir()
            file.write_text("text")
            file.chmod(0o644)
        read_only = (*installation_of(PYTHON), str(self.readable.parent))
        self.sandbox_spec = SandboxSpec(
            owner="test", checkout=top / "checkout", folder=self.inside.parent, run=top / "run", read_only=read_only
        )

    async def run(self, *argv):
        ran = await self.sandbox.run(self.sandbox_spec, [str(word) for word in argv], timeout=120)
        said = ran.output.text(Masker())
        assert ran.status == 0, said
        return said

    async def python(self, source, *arguments):
        return await self.run(PYTHON, "-ISc", PRELUDE + source, *arguments)

    async def attempt(self, source):
        """Returns the result of a script that may fail."""
        return await self.sandbox.run(self.sandbox_spec, [PYTHON, "-ISc", PRELUDE + source], timeout=120)
