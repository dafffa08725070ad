import pytest

from gateway import vendor_codecs
from tests.harness import FRIDGE, NOON, uplink

CODECS = {
    "decodeUplink": "function decodeUplink(input) { return {data: {level: input.bytes[0] * 2, port: input.fPort}}; }",
    "Decoder": "function Decoder(bytes, port) { console.log(bytes); return {level: (bytes[0] * 2).toFixed(1), port}; }",
    "Decode": "function Decode(fPort, bytes, variables) { return {level: bytes[0] * 2, port: fPort, ok: 'yes'}; }",
    "module": "exports.decodeUplink = ({bytes, fPort}) => ({data: {level: bytes[0] * 2, port: fPort}, errors: []});",
}


@pytest.fixture
def codec(site):
    site.run("devices", "set", "fridge", "partnumber=lht65n tank.js")
    return site.folder / "lht65n tank.js"


@pytest.mark.parametrize("style", CODECS)
def test_each_style_of_codec_runs_as_it_is(site, codec, style):
    codec.write_text(CODECS[style], "utf-8-sig")
    site.run("check")
    site.ingest(uplink(FRIDGE, hex_="15", port=7))
    assert [(each["sensor"], each["value"]) for each in site.readings()] == [("level", 42), ("port", 7)]
    assert site.json("decode", "15", "--model", codec)[0]["value"] == 42


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for (;;) try { for (;;); } catch (error) {}", "ran for too long"),
        ("new Array(2 ** 32 - 1).join('')", "ran for too long"),
        ("const kept = []; for (;;) kept.push(new Uint8Array(1e6))", "out of memory"),
        ("return decodeUplink()", "call stack"),
        ("require('fs')", "require is not defined"),
        ("std.open('x', 'w')", "std is not defined"),
        ("return {errors: ['wrong port']}", "wrong port"),
        ("return {}", "no values"),
        ("return {data: {text: 'x'.repeat(1e5)}}", "more than 64 KiB"),
        ("not JavaScript", "SyntaxError"),
    ],
)
def test_a_failure_is_a_dead_letter_that_a_mended_codec_recovers(site, codec, body, cause):
    codec.write_text(f"function decodeUplink(input) {{ {body} }}")
    site.ingest(uplink(FRIDGE, hex_="15"), uplink())
    [letter] = site.json("dead-letters", "list")
    assert (letter["reason"], cause in letter["detail"]) == ("undecodable", True), letter
    codec.write_text(CODECS["decodeUplink"])
    site.run("dead-letters", "replay")
    assert (site.values("level"), site.values()) == ([42], [3.39])


def test_one_uplink_leaves_nothing_for_the_next(site, codec):
    codec.write_text("function Decoder() { globalThis.runs = (globalThis.runs || 0) + 1; return {runs}; }")
    site.ingest(uplink(FRIDGE), uplink(FRIDGE, NOON + 1))
    assert site.values("runs") == [1, 1]


def test_a_codec_is_told_the_time(codec):
    codec.write_text("function decodeUplink(input) { return {data: {at: input.recvTime.getTime()}}; }")
    assert vendor_codecs.decode(codec, b"1", 2, NOON).samples[0].measurements[0].value == NOON


def test_a_codec_that_keeps_hanging_does_not_hold_up_a_backlog(site, codec):
    codec.write_text("function Decoder() { for (;;); }")
    site.ingest(*(uplink(FRIDGE, NOON + n) for n in range(12)), uplink())
    assert ["not tried" in each["detail"] for each in site.json("dead-letters", "list")] == [False] * 10 + [True] * 2
    codec.write_text(CODECS["decodeUplink"])
    site.run("dead-letters", "replay")
    assert len(site.values("level")) == 12


def test_check_finds_a_missing_codec(site, codec):
    assert codec.name in site.run("check", exit_code=1).stderr
