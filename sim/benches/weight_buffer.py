import random

from cnp.hdl.weight_buffer import STAGES, WeightBuffer
from cnp.microcode.commands import CHANNEL
from cnp.microcode.datapath import SIDE, TAPS, WEIGHT_BUFFER_DEPTH
from cnp.sim.benches.ports import attach, pipeline, test, tick


@test
async def answers_each_stage_from_its_own_slot(_: object) -> None:
    block = await attach(WeightBuffer)
    machine = block.machine
    lanes, weight_bytes = machine.lanes, machine.weight_beats(TAPS) * machine.beat_bytes
    channel_bytes = 4 * CHANNEL.words
    entries = [random.randbytes(weight_bytes + lanes * channel_bytes) for _ in range(WEIGHT_BUFFER_DEPTH)]

    def bits(slot: int, start: int, size: int, signed: bool = False) -> int:
        return int.from_bytes(entries[slot][start : start + size], "little", signed=signed)

    beats = [
        (slot, beat)
        for slot in range(WEIGHT_BUFFER_DEPTH)
        for beat in range(len(entries[0]) // machine.beat_bytes)
    ]
    for slot, beat in random.sample(beats, len(beats)):
        data = bits(slot, beat * machine.beat_bytes, machine.beat_bytes)
        block.write.set({"enable": 1, "slot": slot, "beat": beat, "data": data})
        await tick()
    block.write.set(0)
    await tick(4)

    slots = [random.randrange(WEIGHT_BUFFER_DEPTH) for _ in range(100)]
    stage_slots = [{stage: random.randrange(WEIGHT_BUFFER_DEPTH) for stage in STAGES} for _ in slots]
    constants, *weights = await pipeline(
        {block.slot: (0, slots), block.stage_slots: (0, stage_slots)},
        dict.fromkeys((block.constants, *block.weights), 1),
    )
    for clock, slot in enumerate(slots[:-SIDE]):
        for lane in range(lanes):
            seen = [weights[lane][clock + tap // SIDE][tap] for tap in range(TAPS)]
            assert seen == [bits(slot, 2 * (tap * lanes + lane), 2, signed=True) for tap in range(TAPS)]
            for stage, names in STAGES.items():
                channel = CHANNEL.decode(
                    bits(stage_slots[clock][stage], weight_bytes + lane * channel_bytes, channel_bytes)
                )
                assert [constants[clock][lane][name] for name in names] == [channel[name] for name in names]
