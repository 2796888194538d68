"""The buttons, clicked through the kernel's own channel. test_browser.py clicks them on a page."""

import pytest
from support.shop import PRICE, until

pytest.importorskip("anywidget")


def run_attended(kernel, code):
    """Run a cell as JupyterLab does, and return the id of the channel to its buttons."""
    opened = []
    kernel.on_comm = opened.append
    request = kernel.client.session.msg("execute_request", {"code": code, "silent": False}, metadata={"cellId": "1"})
    kernel.client.shell_channel.send(request)
    assert kernel.collect(request["header"]["msg_id"]).ok
    (buttons,) = (message["content"] for message in opened if "can_ship" in message["content"]["data"]["state"])
    return buttons["comm_id"]


def click(kernel, channel, action, *, shown, text=""):
    data = {"method": "custom", "content": {"action": action, "shown": shown, "text": text}}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_msg", {"comm_id": channel, "data": data}))


def test_correct_and_ship(quick, kernel):
    quick.worker(f"grep -q Really $SOL_PROMPT_FILE && fix || echo '# first' >> {PRICE}")
    kernel.run("%load_ext sol_kernel")
    channel = run_attended(kernel, f"%delegate Multiply. --owns {PRICE}")
    (episode,) = quick.sol.episodes()

    click(kernel, channel, "correct", shown=episode.record.version, text="Really multiply.")
    until(lambda: episode.live.record.is_clean)
    assert "was not shown here" in kernel.attempt("%verdict ship").text

    click(kernel, channel, "ship", shown=episode.live.record.version)
    until(lambda: episode.live.outcome == "ship")
    assert quick.fixed
