"""The Arty's top level, as `cnp project` writes it, Verilated and on a pseudo-terminal."""

import json
import os
import random
import signal
import subprocess
import tty
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cnp
from cnp.boards.project import make_project
from cnp.boards.serial_protocol import BAUD, Space, encode_packet
from cnp.boards.targets import BUILT_IN_FOLDER, load_target
from cnp.cli import main
from cnp.microcode.registers import IDENTITY, OFFSETS, Control, Fault
from cnp.runtime.device import DeviceError
from cnp.runtime.serial_link import Request, SerialLink
from cnp.sim.verilate import Recipe, verilate

HERE = Path(__file__).parent
RECIPE = Recipe("arty", HERE / "harness.cpp", verilator_flags=("-O3",), optimise=("-O1",))

# A slow clock makes a byte of the serial line few clocks, and so the quick tests short.
VARIANTS = [
    pytest.param({"clock_mhz = 150": "clock_mhz = 25"}, id="25MHz"),
    pytest.param({}, id="as-built", marks=pytest.mark.slow),
    pytest.param(
        {"clock_mhz = 150": "clock_mhz = 100", "bus_bits = 64": "bus_bits = 128"},
        id="128bit",
        marks=pytest.mark.slow,
    ),
]


@pytest.fixture(scope="module", params=VARIANTS)
def target_file(request, tmp_path_factory):
    text = (BUILT_IN_FOLDER / "arty-a7-35.toml").read_text()
    for old, new in request.param.items():
        assert old in text
        text = text.replace(old, new)
    path = tmp_path_factory.mktemp("arty") / "arty.toml"
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def power_up(target_file):
    files = make_project(load_target(target_file)).files
    verilog = (HERE / "vendor.v").read_bytes() + files["cnp_core.v"] + files["cnp_arty.v"]
    binary = verilate(verilog.decode(), "board", RECIPE)

    @contextmanager
    def powered(bytes_per_fault=0):
        near, far = os.openpty()
        tty.setraw(far)
        command = [binary, str(BAUD), str(bytes_per_fault)]
        with subprocess.Popen(command, stdin=near, stdout=near, stderr=subprocess.PIPE) as process:
            board = SimpleNamespace(port=os.ttyname(far), process=process, line=far)
            try:
                yield board
            finally:
                process.terminate()
                report = process.communicate()[1]
                os.close(near)
                os.close(far)
        board.report = json.loads(report)

    return powered


@pytest.fixture
def connected(power_up):
    with power_up() as board, closing(SerialLink(board.port)) as link:
        yield board, link


def test_cnp_run_is_exact_despite_dropped_and_corrupted_bytes(
    power_up, target_file, classifier_file, classifier_inputs, tmp_path
):
    network = cnp.compile(classifier_file, classifier_inputs, target=target_file)
    program, data, output = (tmp_path / name for name in ("net.cnp", "data.npy", "out.npz"))
    network.save(program)
    np.save(data, classifier_inputs[:2])
    with power_up(bytes_per_fault=500) as board:
        assert main(["run", str(program), str(data), "--device", board.port, "-o", str(output)]) == 0
    with np.load(output) as outputs:
        for name, expected in network(classifier_inputs[:2], "reference").outputs.items():
            np.testing.assert_array_equal(outputs[name], expected)
    assert all(board.report["dropped"] + board.report["corrupted"])  # in both directions
    assert board.report["leds"] == 0b1111


def test_memory_is_exact_to_the_byte_at_any_alignment(connected):
    _, link = connected
    rng = random.Random(0)
    base = link.memory_bytes - 320
    expected = bytearray(b"\x7e\x7d\x5e\x5d" * 80)  # what the packets must escape, and what that becomes
    link.write_memory(base, expected)
    for start, size in ((1, 1), (6, 3), (15, 2), (19, 14), (60, 5), (319, 1)):
        expected[start : start + size] = rng.randbytes(size)
        link.write_memory(base + start, expected[start : start + size])
    assert link.read_memory(base + 3, 317) == expected[3:]


def test_addresses_that_do_not_exist_are_refused_and_do_not_wrap(connected):
    _, link = connected
    link.write_memory(0, b"kept")
    for attempt in (
        lambda: link.write_memory(link.memory_bytes, b"lost"),
        lambda: link.read_memory(link.memory_bytes - 2, 4),
        lambda: link.read_register(0xFC),
        lambda: link.write_register(0x100 + OFFSETS["timeout"], 1),
    ):
        with pytest.raises(DeviceError, match="the board has no 4 bytes"):
            attempt()
    assert link.read_memory(0, 4) == b"kept"


def test_a_request_sent_twice_writes_once(connected):
    board, link = connected
    timeout = OFFSETS["timeout"]
    first, second = (Request(Space.REGISTERS, timeout, 4, bytes([value, 0, 0, 0])) for value in (5, 6))
    tag = link._tag ^ 0x8000
    os.write(board.line, first.packet(tag) + second.packet(tag))
    assert link.read_register(timeout) == 5


def test_packets_that_are_intact_but_too_short_or_too_long_do_no_harm(connected):
    board, link = connected
    short_write = Request(Space.MEMORY, 0, 200, b"x").packet(link._tag ^ 0x8000)
    os.write(board.line, encode_packet(b"ab") + short_write + encode_packet(bytes(2100)))
    assert link.read_register(OFFSETS["identity"]) == IDENTITY


def test_the_core_is_told_of_a_region_beyond_the_memory(connected):
    _, link = connected
    link.write_register(OFFSETS["program_base"], link.memory_bytes)
    link.write_register(OFFSETS["program_size"], 4096)
    link.write_register(OFFSETS["control"], Control.START)
    assert link.wait(100_000)
    assert link.read_register(OFFSETS["fault"]) == Fault.READ_ERROR


def test_a_reset_is_noticed_and_the_board_comes_back(connected):
    board, link = connected
    board.process.send_signal(signal.SIGUSR1)
    with pytest.raises(DeviceError, match="was reset"):
        for _ in range(10):
            link.read_register(OFFSETS["identity"])
    link.close()
    with closing(SerialLink(board.port)) as again:
        assert again.read_register(OFFSETS["identity"]) == IDENTITY


@pytest.mark.slow
@pytest.mark.parametrize("target_file", VARIANTS[0].values, indirect=True)
def test_the_self_test_passes(power_up, capsys):
    with power_up(bytes_per_fault=20_000) as board:
        assert main(["selftest", "--device", board.port, "--mib", "255"]) == 0
    assert "The self-test passed" in capsys.readouterr().out
