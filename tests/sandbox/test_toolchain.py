import os
import platform

import pytest

from sol_kernel.sandbox.toolchain import Toolchain, installation_of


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


@pytest.mark.parametrize(
    ("marker", "private"),
    [
        ("include/node/node.h", "etc/npmrc"),
        ("pyvenv.cfg", "pip.conf"),
        ("pyvenv.cfg", "setup.py"),  # an environment that was made in a project's own folder
        ("conda-meta/history", "pkgs/urls.txt"),
        ("shims/python", "versions/3.12.1/envs/shop/pip.conf"),
    ],
)
def test_an_installation_comes_without_its_private_files(tmp_path, marker, private):
    files = [tmp_path / name for name in ("bin/tool", marker, private)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    shown = list(installation_of(str(tmp_path / "bin/tool")))
    assert [file for file in files if any(map(file.is_relative_to, shown))] == files[:2]


def test_a_renamed_xcode_is_readable_and_goes_before_apples_shims(tmp_path, monkeypatch):
    developer = tmp_path / "Xcode_16.app/Contents/Developer"
    (developer / "usr/bin").mkdir(parents=True)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setenv("DEVELOPER_DIR", str(tmp_path / "Xcode_16.app"))
    monkeypatch.setenv("PATH", "/opt/homebrew/bin:/usr/bin")
    tools = Toolchain.find(tmp_path / "checkout")
    assert f"/opt/homebrew/bin:{developer}/usr/bin:/usr/bin" in tools.search
    assert str(tmp_path / "Xcode_16.app") in tools.read_only
