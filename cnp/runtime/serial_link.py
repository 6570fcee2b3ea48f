"""The link to an Arty, over its USB serial port. `cnp.boards.serial_protocol` describes the packets."""

import os
import random
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import serial

from cnp.boards import serial_protocol as protocol
from cnp.boards.serial_protocol import DESCRIPTION, HEADER, MAX_DATA, Space, Trouble
from cnp.microcode.registers import REGION_ALIGNMENT
from cnp.runtime.device import DeviceError
from cnp.runtime.link import poll

WINDOW = 32  # requests in flight: more than the line carries while a USB adapter sits on a reply
TAG_BYTES = 2
TAGS = 1 << 8 * TAG_BYTES
REGISTER_BYTES = 4
LONGEST_PACKET = 2 * (HEADER.size + MAX_DATA + protocol.CHECKSUM_BYTES)

READ_SECONDS = 0.02
FIRST_RETRY_SECONDS = 0.1
LONGEST_FIRST_RETRY_SECONDS = 1.0
BACK_OFF = 1.2
PATIENCE_SECONDS = 10.0


@dataclass(frozen=True)
class Request:
    space: Space
    address: int
    count: int
    data: bytes = b""  # to write; a read has none

    def packet(self, tag: int) -> bytes:
        operation = self.space | (protocol.WRITE if self.data else 0)
        return protocol.encode_packet(HEADER.pack(tag, operation, self.count - 1, self.address) + self.data)

    @property
    def reply_bytes(self) -> int:
        return TAG_BYTES + (0 if self.data else self.count) + 1


class SerialLink:
    """Gives up after `patience` seconds without an intact reply. `retries` counts the requests sent again."""

    def __init__(self, port: str, patience: float = PATIENCE_SECONDS) -> None:
        self.name, self.patience = port, patience
        self.retries = 0
        self._reserved = 0
        self._tag = random.randrange(TAGS)  # unlike those of replies that another host left unread
        self._received = b""
        self._repeats = 0  # sent under an old tag, and so perhaps answered twice
        self._first_pause = FIRST_RETRY_SECONDS
        try:
            self._port = serial.Serial(port, protocol.BAUD, timeout=READ_SECONDS, exclusive=True)
        except (serial.SerialException, ValueError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise DeviceError(
                f"cannot open the serial port {port}: {cause}. Check the name, that you may use the port, "
                "and that no other program has it; `python -m serial.tools.list_ports` lists the ports"
            ) from None
        try:
            if sys.platform == "linux":
                with suppress(ValueError):  # only speed depends on it, and not every driver has it
                    self._port.set_low_latency_mode(True)
            signature, self.memory_bytes = DESCRIPTION.unpack(
                self._read(Space.DESCRIPTION, 0, DESCRIPTION.size)
            )
            if signature != protocol.SIGNATURE:
                raise DeviceError(f"the bitstream on {port} is from another release of cnp; build it again")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._port.close()

    def read_register(self, offset: int) -> int:
        return int.from_bytes(self._read(Space.REGISTERS, offset, REGISTER_BYTES), "little")

    def write_register(self, offset: int, value: int) -> None:
        self._write(Space.REGISTERS, offset, value.to_bytes(REGISTER_BYTES, "little"))

    def read_memory(self, address: int, size: int) -> bytes:
        return self._read(Space.MEMORY, address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        self._write(Space.MEMORY, address, data)

    def reserve(self, size: int) -> int:
        if size > self.memory_bytes - self._reserved:
            raise DeviceError(
                f"the board's memory is full: {size:,} more bytes are needed, and {self._reserved:,} of "
                f"{self.memory_bytes:,} are in use; load fewer programs, or use a smaller network"
            )
        address = self._reserved
        self._reserved += size + -size % REGION_ALIGNMENT
        return address

    def wait(self, limit: int) -> bool:
        return poll(self, limit)

    def _read(self, space: Space, address: int, size: int) -> bytes:
        starts = range(0, size, MAX_DATA)
        return b"".join(
            self._exchange([Request(space, address + n, min(MAX_DATA, size - n)) for n in starts])
        )

    def _write(self, space: Space, address: int, data: bytes) -> None:
        pieces = {address + n: bytes(data[n : n + MAX_DATA]) for n in range(0, len(data), MAX_DATA)}
        self._exchange([Request(space, start, len(piece), piece) for start, piece in pieces.items()])

    def _exchange(self, requests: Sequence[Request]) -> list[bytes]:
        """The data of each request's reply. Of several requests, any may be carried out twice, or late."""
        results = [b""] * len(requests)
        waiting = deque(range(len(requests)))
        in_flight: dict[int, int] = {}  # by tag, the oldest first
        heard = sent = time.monotonic()
        pause = self._first_pause
        while waiting or in_flight:
            while waiting and len(in_flight) < WINDOW:
                self._tag = (self._tag + 1) % TAGS
                in_flight[self._tag] = waiting.popleft()
                self._send(requests[in_flight[self._tag]].packet(self._tag))
                sent = time.monotonic()

            for reply in self._receive():
                tag = int.from_bytes(reply[:TAG_BYTES], "little")
                if tag not in in_flight and self._repeats:  # the board is slow, not deaf
                    self._repeats -= 1
                    self._first_pause = min(self._first_pause * BACK_OFF, LONGEST_FIRST_RETRY_SECONDS)
                    heard = time.monotonic()
                if tag not in in_flight or len(reply) != requests[in_flight[tag]].reply_bytes:
                    continue
                # Replies come in order, so every earlier request, or its reply, was lost.
                while (oldest := next(iter(in_flight))) != tag:
                    waiting.append(in_flight.pop(oldest))
                    self.retries += 1
                index = in_flight.pop(tag)
                results[index] = self._data(requests[index], reply)
                heard, pause = time.monotonic(), self._first_pause

            if time.monotonic() - heard > self.patience:
                raise DeviceError(
                    f"no cnp board has answered on {self.name} for {self.patience:g} s. Check that it is the "
                    "Arty's serial port, that the jumper JP2 is off and that the bitstream is loaded: "
                    "LD4 lights when the clocks run, and LD5 when the memory is calibrated"
                )
            if in_flight and time.monotonic() - max(heard, sent) > pause:
                # Under its old tag, so that it is not carried out twice. Its reply settles all the others.
                newest = next(reversed(in_flight))
                self._send(requests[in_flight[newest]].packet(newest))
                self.retries += 1
                self._repeats += 1
                sent, pause = time.monotonic(), pause * BACK_OFF
        return results

    def _data(self, request: Request, reply: bytes) -> bytes:
        if reply[-1] & Trouble.RESTARTED:
            raise DeviceError(f"the board on {self.name} was reset, and has lost its programs; start again")
        if reply[-1] & Trouble.NO_SUCH_ADDRESS:
            raise DeviceError(
                f"the board has no {request.count} bytes at {request.address:#x} in its "
                f"{request.space.name.lower()}"
            )
        return reply[TAG_BYTES:-1]

    def _send(self, packet: bytes) -> None:
        try:
            self._port.write(packet)
        except OSError as error:
            raise self._lost(error) from None

    def _receive(self) -> list[bytes]:
        try:
            self._received += self._port.read(max(1, self._port.in_waiting))
        except OSError as error:
            raise self._lost(error) from None
        replies, rest = protocol.decode_packets(self._received)
        self._received = rest[-LONGEST_PACKET:]
        return replies

    def _lost(self, error: OSError) -> DeviceError:
        return DeviceError(f"the serial port {self.name} failed: {error}; check the cable")
