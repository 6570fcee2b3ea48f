"""The host's side alone, against a Python board on a pseudo-terminal. The real one is in tests/boards."""

import os
import random
import threading
import tty
from contextlib import closing, contextmanager, suppress

import pytest

from cnp.boards.serial_protocol import (
    DESCRIPTION,
    HEADER,
    SIGNATURE,
    WRITE,
    Space,
    decode_packets,
    encode_packet,
)
from cnp.runtime.device import DeviceError
from cnp.runtime.serial_link import SerialLink

MEMORY_BYTES = 1 << 17


@contextmanager
def port(answer):
    """`answer` turns each intact request into the bytes that go back."""
    near, far = os.openpty()
    tty.setraw(far)

    def serve():
        rest = b""
        with suppress(OSError):  # once the far end is closed
            while received := os.read(near, 4096):
                requests, rest = decode_packets(rest + received)
                os.write(near, b"".join(map(answer, requests)))
        os.close(near)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield os.ttyname(far)
    finally:
        os.close(far)
        thread.join()


def board(loss=0.0, signature=SIGNATURE):
    rng = random.Random(0)
    spaces = {
        Space.MEMORY: bytearray(MEMORY_BYTES),
        Space.DESCRIPTION: DESCRIPTION.pack(signature, MEMORY_BYTES),
    }

    def answer(request):
        if rng.random() < loss:
            return b""
        _, operation, extra, address = HEADER.unpack_from(request)
        space, place = spaces[operation & ~WRITE], slice(address, address + extra + 1)
        if operation & WRITE:
            space[place] = request[HEADER.size :]
        reply = encode_packet(request[:2] + (b"" if operation & WRITE else space[place]) + b"\0")
        return reply[:-3] if rng.random() < loss else reply

    return answer


def test_a_long_transfer_survives_the_loss_of_many_requests_and_replies():
    data = random.Random(1).randbytes(100_001)
    with port(board(loss=0.15)) as name, closing(SerialLink(name)) as link:
        link.write_memory(3, data)
        assert link.read_memory(3, len(data)) == data
        assert link.retries > 100


def test_memory_is_reserved_in_aligned_pieces_until_it_is_full():
    with port(board()) as name, closing(SerialLink(name)) as link:
        assert [link.reserve(size) for size in (1, 512, MEMORY_BYTES - 768)] == [0, 256, 768]
        with pytest.raises(DeviceError, match="memory is full"):
            link.reserve(1)


@pytest.mark.parametrize(
    "answer",
    [lambda request: b"", encode_packet, lambda request: b"login: " * 200],
    ids=["silence", "echo", "chatter"],
)
def test_something_that_is_no_board_is_given_up(answer):
    with port(answer) as name, pytest.raises(DeviceError, match="no cnp board has answered"):
        SerialLink(name, patience=0.15)


def test_another_protocol_is_refused():
    with port(board(signature=b"CNS9")) as name, pytest.raises(DeviceError, match="another release"):
        SerialLink(name)


def test_a_port_in_use_is_refused():
    with (
        port(board()) as name,
        closing(SerialLink(name)),
        pytest.raises(DeviceError, match="no other program"),
    ):
        SerialLink(name)


def test_a_path_that_is_no_port_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for name in ("absent", "notes", "."):
        with pytest.raises(DeviceError, match="cannot open the serial port"):
            SerialLink(str(tmp_path / name))
    assert (tmp_path / "notes").read_text() == "mine"
