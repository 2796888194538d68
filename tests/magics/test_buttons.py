"""The buttons, clicked through the kernel's own channels. test_browser.py clicks them on a page."""

import pytest
from support.shop import PRICE, until

pytest.importorskip("anywidget")


class Page:
    """Runs a cell as JupyterLab does, and then speaks to its buttons."""

    def __init__(self, kernel, code):
        self._client = kernel.client
        opened = []
        kernel.on_comm = opened.append
        request = self._client.session.msg("execute_request", {"code": code, "silent": False}, metadata={"cellId": "1"})
        self._client.shell_channel.send(request)
        assert kernel.collect(request["header"]["msg_id"]).ok
        (self._widget,) = (message["content"] for message in opened if "token" in message["content"]["data"]["state"])

    def click(self, action, *, express=False, **fields):
        """Return the kernel's reply."""
        session = self._client.session
        state = self._widget["data"]["state"]
        request = {"id": session.msg_id, "token": state["token"], "action": action, **fields}
        if express:
            self._client.control_channel.send(session.msg(state["express"], request))
        data = {"method": "custom", "content": request}
        self._client.shell_channel.send(session.msg("comm_msg", {"comm_id": self._widget["comm_id"], "data": data}))
        while True:
            reply = self._client.get_iopub_msg(timeout=60)["content"].get("data", {}).get("content", {})
            if reply.get("id") == request["id"] and "heard" not in reply:
                return reply


@pytest.mark.slow
def test_a_button_acts_only_on_the_work_that_its_card_shows(quick, kernel):
    quick.worker(f"grep -q Really $SOL_PROMPT_FILE && fix || echo '# first' >> {PRICE}")
    kernel.run("%load_ext sol_kernel")
    page = Page(kernel, f"%delegate Multiply. --owns {PRICE}")
    (episode,) = quick.sol.episodes()
    first = episode.record.version

    assert "result" in page.click("correct", shown=first, text="Really multiply.")
    until(lambda: episode.live.record.is_clean)
    assert "was not shown here" in kernel.attempt("%verdict ship").text
    for action in ("ship", "abandon", "drop", "file"):
        assert "earlier work" in page.click(action, shown=first, path=PRICE)["refusal"]
    assert not quick.fixed

    latest = episode.live.record.version
    assert "No step was recorded" in page.click("steps", shown=latest)["result"]
    page.click("seen", shown=latest)
    kernel.run("%amend --waive swallowed-error")  # like a verdict, this needs the work to have been shown
    kernel.client.execute("import time; time.sleep(600)")
    assert "Shipped" in page.click("ship", shown=latest, express=True)["result"]
    assert quick.fixed


@pytest.mark.slow
def test_a_card_follows_the_api_without_buttons(quick, kernel):
    kernel.run("%load_ext sol_kernel")
    (card,) = kernel.attempt(f"%delegate Multiply. --owns {PRICE} --out episode").outputs
    kernel.client.execute("await episode.close('ship')")
    while True:
        content = kernel.client.get_iopub_msg(timeout=60)["content"]
        if content.get("transient", {}).get("display_id") == card and "SHIPPED" in content["data"]["text/html"]:
            break
    assert quick.fixed
