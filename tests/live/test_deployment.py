"""The README's three commands, each in a process of its own, through the relay, watched in Chromium."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import av
from playwright.sync_api import expect

from tests.footage import read_csv
from tests.teleop.relay import Relay

ROOT = Path(__file__).parents[2]
SMALL = ["--resolution", "128x80", "--data.target_fps", "4"]  # so that a busy machine keeps up
MOVING = re.compile("PREDICTED|LIVE")


@contextmanager
def command(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "genpd", *map(str, words)], cwd=ROOT, text=True, **pipes) as process:
        try:
            process.greeting = process.stdout.readline() or process.stderr.read()
            yield process
        finally:
            process.kill()


def test_pair_receive_and_send_through_an_outage_a_stranger_and_a_restart(page, tmp_path):
    for pair in ("keys", "other"):
        with command("pair", "--out", tmp_path / pair) as pairing:
            assert pairing.wait() == 0
    desk = ["--key", tmp_path / "keys/operator.pem", "--listen", "127.0.0.1:0", "--port", "0", "--signals", "-"]
    state, alert = page.locator(".state"), page.get_by_role("alert")

    def send(pair, address):
        to = f"127.0.0.1:{address[1]}"
        return command("send", "synthetic", *SMALL, "--to", to, "--key", tmp_path / pair / "vehicle.pem")

    with command("receive", *desk, "--record", tmp_path / "record") as receiver:
        assert receiver.greeting.startswith("Listening on 127.0.0.1:"), receiver.greeting
        address = "127.0.0.1", int(re.search(r":(\d+)", receiver.greeting)[1])
        page.goto(re.search(r"http://\S+", receiver.stdout.readline())[0])
        expect(alert).to_contain_text("No vehicle")

        with send("other", address):
            expect(page.locator("#notes")).to_contain_text("unpaired")
        expect(alert).to_contain_text("No vehicle")

        with Relay(address, delay_s=0.02, mbps=lambda now_s: 5) as relay:
            with send("keys", relay.address):
                expect(state).to_have_text(MOVING)
                relay.is_cut = True
                expect(state).to_have_text("STALE")
                expect(alert).to_contain_text("No new video")
                relay.change_port()
                relay.is_cut = False
                expect(state).to_have_text(MOVING)
            expect(state).to_have_text("STALE")
            with send("keys", relay.address) as sender:
                expect(state).to_have_text(MOVING)
                sender.send_signal(signal.SIGINT)
                assert sender.wait() == 0
            expect(alert).to_contain_text("No vehicle")
        receiver.kill()
        assert "Refused 127.0.0.1" in receiver.stderr.read()

    rows = [row for row in read_csv(tmp_path / "record/frames.csv") if row["video"]]
    assert {"predicted", "stale"} <= {row["state"] for row in rows}
    with av.open(str(tmp_path / "record" / rows[0]["video"])) as video:
        assert abs(sum(1 for _ in video.decode(video=0)) - len(rows)) <= 1
