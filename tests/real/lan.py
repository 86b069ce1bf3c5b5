"""A phone on the owner's network. Run by scripts/test-lan, in a network namespace with no way out."""

import io
import shlex
import socket
import subprocess
from contextlib import contextmanager

import zxingcpp
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.browser import PHONE, Tab, find
from tests.support.model import Model, fence
from tests.support.server import Server


@contextmanager
def other_machine():
    """Yields the start of a command that runs there."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    command = ["unshare", "--net", "sh", "-c", "echo made && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        there = f"nsenter --target={holder.pid} --net"
        for line in (
            "ip link set lo up",
            f"ip link add lan0 type veth peer name lan1 netns {holder.pid}",
            "ip address add 192.168.77.1/24 dev lan0",
            "ip link set lan0 up",
            f"{there} ip address add 192.168.77.2/24 dev lan1",
            f"{there} ip link set lan1 up",
        ):
            subprocess.run(line.split(), check=True)
        yield there


def test_a_guest_joins_by_the_qr_code_over_plain_http(tmp_path):
    with other_machine() as there, sync_playwright() as playwright:
        model, chromium = Model(), tmp_path / "chromium"
        chromium.write_text(f'#!/bin/sh\nexec {there} {shlex.quote(find(playwright))} "$@"\n')
        chromium.chmod(0o700)
        here, phone = (
            playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])
            for path in (find(playwright), chromium)
        )
        server = Server(tmp_path, model.url, lan=True)
        try:
            owner = Tab(here, server, f"{server.url}/share")
            owner.button("Create invitation").click()
            owner.shows("0 of 1 used")
            picture = owner.page.get_by_role("img", name="QR code of the link").first.screenshot()
            link = zxingcpp.read_barcode(Image.open(io.BytesIO(picture))).text
            assert link.startswith("http://192.168.77.1:")

            guest = Tab(phone, server, link, signed_in=False, **PHONE)
            guest.page.get_by_label("Your name").fill("Ada")
            guest.button("Join").click()
            model.say(fence("print(costs.price.sum())"), "It is 7.")
            guest.attach("costs.csv", b"item,price\ntea,3\ncake,4\n")
            guest.shows("2 rows")
            guest.send("Total?")
            guest.button("Approve").click()
            guest.shows("It is 7.")
            owner.shows("here now")
            assert (guest.page.evaluate("isSecureContext"), guest.errors) == (False, [])
        finally:
            server.stop()
            model.close()
