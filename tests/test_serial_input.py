from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_sim.wires import Pty
from gateway.envelopes.lines import without_noise
from gateway.inputs.serial import LineFramer
from gateway.model import MAX_MESSAGE_BYTES
from tests.harness import FREEZER, payload, uplink, wait_for

SERIAL = '[[input]]\ntype = "serial"\nport = "bridge"\n'


def line(temperature):
    return f"{FREEZER},{payload(temperature)}\r\n".encode()


def test_boot_noise_and_split_lines(site):
    site.configure(SERIAL)
    with Pty(site.folder / "bridge") as bridge:
        site.start()
        bridge.wait_for_listener(Event())
        bridge.write(b"AT+APPKEY=00112233445566778899AABBCCDDEEFF\n\xf0\x9f\x00" + line(1))
        for byte in line(2):
            bridge.write(bytes([byte]))
        bridge.write(f"{FREEZER},cbaz\n{uplink(time=None, hex_=payload(3))}\n".encode())
        wait_for(lambda: site.values() == [1, 2, 3])
    assert site.reasons() == ["malformed"]


@pytest.mark.parametrize("noise", [b"ready> ", b"\x1b[0m", b"\xff\xfex", b"rx:"])
def test_a_line_is_found_behind_a_prompt(noise):
    assert without_noise(noise + line(1).strip()) == line(1).strip()


def test_a_line_with_a_digit_too_few_is_a_dead_letter_and_not_noise(site):
    site.ingest(without_noise(line(1)[1:].strip()).decode(), exit_code=1)
    assert site.reasons() == ["malformed"]


def test_a_port_that_is_missing_at_first_and_then_unplugged_in_mid_line(site):
    site.configure(SERIAL)
    site.start()
    wait_for(lambda: "No such file" in site.run("status").stdout)
    for temperature, fragment in ((1, line(8)[:25]), (2, b"")):
        with Pty(site.folder / "bridge") as bridge:
            site.wait_until("inputs", "up")
            bridge.write(line(temperature) + fragment)
        site.wait_until("inputs", "down")
    assert (site.values(), site.reasons()) == ([1, 2], [])


@given(st.lists(st.binary(max_size=20), max_size=20))
def test_lines_do_not_depend_on_how_bytes_arrive(pieces):
    framer = LineFramer()
    lines = [each for piece in [*pieces, b"\n"] for each in framer.feed(piece)]
    assert lines == [each for each in b"".join(pieces).splitlines() if each]


def test_an_endless_line_takes_bounded_memory():
    framer = LineFramer()
    for _ in range(100):
        framer.feed(b"x" * 65536)
    assert list(map(len, framer.feed(b"\nnext\n"))) == [MAX_MESSAGE_BYTES + 1, 4]
