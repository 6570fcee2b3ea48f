"""Just enough RV32I to send commands with neither the scheduler nor a C compiler."""

from collections.abc import Iterable, Mapping

from cnp.microcode.commands import DISPATCH, PORT_BASE, PORT_WORD, TRANSFER, Opcode
from cnp.microcode.record import WORD_BITS, Record

ZERO, VALUE, POINTER = 0, 5, 6  # registers
ILLEGAL_INSTRUCTION = 0

Code = list[int]


def set_register(register: int, value: int) -> Code:
    upper = value + 0x800 & 0xFFFF_F000
    return [upper | register << 7 | 0x37, (value & 0xFFF) << 20 | register << 15 | register << 7 | 0x13]


def load_word(register: int, base: int) -> Code:
    return [base << 15 | 2 << 12 | register << 7 | 0x03]


def store(register: int, base: int, offset: int = 0, size: int = 4) -> Code:
    immediate = (offset >> 5 & 0x7F) << 25 | (offset & 0x1F) << 7
    return [immediate | register << 20 | base << 15 | size.bit_length() - 1 << 12 | 0x23]


def spin() -> Code:
    return [0x6F]  # a jump to itself


def to_port(word: int) -> Code:
    """Sends the register VALUE."""
    return store(VALUE, ZERO, PORT_BASE + 4 * word)


def port_words(record: Record, fields: Mapping[str, int]) -> dict[int, int]:
    """The words of the command port that hold a record."""
    packed = record.encode(fields)
    return {PORT_WORD[record.name] + n: packed >> n * WORD_BITS & 0xFFFF_FFFF for n in range(record.words)}


def send(words: Mapping[int, int]) -> Code:
    return [code for word, value in words.items() for code in set_register(VALUE, value) + to_port(word)]


def dispatch(opcode: int, **waits: int) -> Code:
    return send(port_words(DISPATCH, {"opcode": opcode, **waits}))


def transfer(opcode: Opcode, fields: Mapping[str, int], **waits: int) -> Code:
    return send(port_words(TRANSFER, fields)) + dispatch(opcode, **waits)


def finish() -> Code:
    return dispatch(Opcode.FINISH) + spin()


def image(code: Iterable[int]) -> bytes:
    return b"".join(word.to_bytes(4, "little") for word in code)
