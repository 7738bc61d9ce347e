"""`remediator demo --stay`, as a user types it."""

import re
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.chromium import find_chromium
from tests.lab.test_commands import read_until, started


@pytest.mark.long
def test_the_demo_stays_with_an_approval_waiting_behind_its_link():
    with started("demo", "--stay") as demo, sync_playwright() as playwright:
        node, link = re.findall(r"(\S+) awaits your approval: (\S+)", read_until(demo, "Ctrl-C"))[0]
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        page.goto(link, wait_until="commit")
        page.get_by_role("button", name="Approve").click(timeout=120_000)
        expect(page.get_by_text("Nothing waits for you")).to_be_visible(timeout=120_000)
        read_until(demo, rf"{node} +Succeeded")
        demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.stdout.read()
