"""The AXI ports of the core, and the streams by which its units reach DRAM."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl.parts import struct
from cnp.microcode import registers
from cnp.microcode.commands import Region
from cnp.microcode.datapath import BURST_BEATS

ALIGNMENT_BITS = registers.REGION_ALIGNMENT.bit_length() - 1

# A burst stays inside one aligned block of BURST_BEATS beats. `address` is a region and an offset.
BURST = struct(address=32, extra_beats=range(BURST_BEATS))

# In units of REGION_ALIGNMENT.
REGIONS = data.ArrayLayout(struct(base=32 - ALIGNMENT_BITS, size=32 - ALIGNMENT_BITS), len(Region))


def _channel(prefix: str, forward: bool, **payload: int) -> dict[str, wiring.Member]:
    along, against = (Out, In) if forward else (In, Out)
    members = {prefix + name: along(bits) for name, bits in {**payload, "valid": 1}.items()}
    return members | {prefix + "ready": against(1)}


_ADDRESS = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}


def axi_read(bits: int) -> wiring.Signature:
    return wiring.Signature(
        _channel("ar", True, **_ADDRESS) | _channel("r", False, id=1, data=bits, resp=2, last=1)
    )


def axi_write(bits: int) -> wiring.Signature:
    return wiring.Signature(
        _channel("aw", True, **_ADDRESS)
        | _channel("w", True, data=bits, strb=bits // 8, last=1)
        | _channel("b", False, id=1, resp=2)
    )


def axi(bits: int) -> wiring.Signature:
    return wiring.Signature({**axi_write(bits).members, **axi_read(bits).members})


AXI_LITE = wiring.Signature(
    _channel("aw", True, addr=registers.ADDRESS_BITS)
    | _channel("w", True, data=32, strb=4)
    | _channel("b", False, resp=2)
    | _channel("ar", True, addr=registers.ADDRESS_BITS)
    | _channel("r", False, data=32, resp=2)
)


def dram_reader(bits: int) -> wiring.Signature:
    """A unit's side: bursts go out, and their beats come back in order."""
    beat = struct(data=bits, last=1)
    return wiring.Signature({"burst": Out(stream.Signature(BURST)), "beat": In(stream.Signature(beat))})


def dram_writer(bits: int) -> wiring.Signature:
    """A unit's side. `stored` pulses when a burst sent with `notify` has been answered."""
    beat = struct(data=bits, strobes=bits // 8)
    return wiring.Signature(
        {
            "burst": Out(stream.Signature(BURST)),
            "notify": Out(1),
            "beat": Out(stream.Signature(beat)),
            "stored": In(1),
        }
    )
