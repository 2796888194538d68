import os

import pytest

from sol_kernel.sandbox.toolchain import installation_of


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read every folder")
def test_a_tool_whose_python_belongs_to_another_user_is_passed_over(tmp_path):
    closed = tmp_path / "closed"
    environment = tmp_path / "environment"
    closed.mkdir()
    (environment / "bin").mkdir(parents=True)
    (closed / "python").touch()
    (environment / "pyvenv.cfg").touch()
    (environment / "bin/tool").touch()
    (environment / "bin/python").symlink_to(closed / "python")
    closed.chmod(0)
    try:
        assert set(installation_of(str(environment / "bin/tool"))) == {str(environment)}
    finally:
        closed.chmod(0o700)
