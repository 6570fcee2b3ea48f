#include "cnp_driver.h"

/* Define both to reach the registers in another way. */
#ifndef CNP_READ
#define CNP_READ(core, offset) ((core)->registers[(offset) / 4])
#define CNP_WRITE(core, offset, value) ((core)->registers[(offset) / 4] = (value))
#endif

/* Keeps accesses to the memory and to the registers in order. */
#ifndef CNP_BARRIER
#if defined(__aarch64__) || (defined(__ARM_ARCH) && __ARM_ARCH >= 7)
#define CNP_BARRIER() __asm__ volatile("dsb sy" ::: "memory")
#elif defined(__riscv)
#define CNP_BARRIER() __asm__ volatile("fence" ::: "memory")
#else
#define CNP_BARRIER() __sync_synchronize()
#endif
#endif

/* The memory holds the program, the work region and the frames, each a whole number of cache lines. */
static uint32_t frame_offset(const struct cnp_program *program, uint32_t frame)
{
    return program->program_bytes + program->work_bytes + frame * (program->input_bytes + program->output_bytes);
}

uint32_t cnp_read_register(const struct cnp_core *core, uint32_t offset)
{
    return CNP_READ(core, offset);
}

int cnp_load(struct cnp_network *network, const struct cnp_core *core, const struct cnp_program *program,
             void *memory, uint32_t address, size_t bytes)
{
    const uint32_t needed = frame_offset(program, CNP_FRAME_B + 1);
    uint8_t *const to = memory;
    uint32_t at;

    if (CNP_READ(core, CNP_REG_IDENTITY) != CNP_IDENTITY)
        return CNP_ERROR_NO_CORE;
    if (CNP_READ(core, CNP_REG_FINGERPRINT) != program->fingerprint)
        return CNP_ERROR_OTHER_CORE;
    if (bytes < needed || address % CNP_REGION_ALIGNMENT || needed - 1 > UINT32_MAX - address)
        return CNP_ERROR_MEMORY;
    for (at = 0; at < needed; at++)
        to[at] = at < program->program_bytes ? (uint8_t)(program->image[at / 4] >> at % 4 * 8) : 0;
    /* All of it: a dirty line, evicted later, would overwrite what the core had written. */
    if (core->flush)
        core->flush(memory, needed);
    network->core = core;
    network->program = program;
    network->memory = to;
    network->address = address;
    network->running = CNP_FRAME_A;
    return CNP_OK;
}

int cnp_reset_state(const struct cnp_network *network)
{
    const struct cnp_core *core = network->core;
    uint8_t *const work = network->memory + network->program->program_bytes;
    uint32_t at;

    if (CNP_READ(core, CNP_REG_STATUS) & CNP_STATUS_BUSY)
        return CNP_ERROR_BUSY;
    for (at = 0; at < network->program->work_bytes; at++)
        work[at] = 0;
    if (core->flush)
        core->flush(work, network->program->work_bytes);
    return CNP_OK;
}

static struct cnp_place find(const struct cnp_port *port, uint32_t element)
{
    struct cnp_place place = {0, 0};
    uint32_t axis = port->rank;

    while (axis--) {
        const struct cnp_axis *along = &port->axes[axis];
        const struct cnp_place *step = &along->places[element % along->size];
        place.offset += step->offset;
        place.plane += step->plane;
        element /= along->size;
    }
    return place;
}

/* Ties go to even. From 2**52 on, every double is whole. */
static double nearest(double value)
{
    int64_t whole;
    double rest;

    if (!(value > -0x1p52 && value < 0x1p52))
        return value;
    whole = (int64_t)value;
    rest = value - (double)whole;
    whole += (rest > 0.5 || (rest == 0.5 && whole % 2)) - (rest < -0.5 || (rest == -0.5 && whole % 2));
    return (double)whole;
}

static double to_step(double value, double step)
{
    return step ? nearest(value / step) * step : value;
}

static double clip(double value, double lowest, double highest)
{
    return value >= lowest ? (value <= highest ? value : highest) : lowest;
}

uint32_t cnp_set_input(const struct cnp_network *network, enum cnp_frame frame, const struct cnp_port *port,
                       const float *values)
{
    uint8_t *const start = network->memory + frame_offset(network->program, frame);
    uint32_t element, clipped = 0;

    for (element = 0; element < port->count; element++) {
        const struct cnp_place place = find(port, element);
        const struct cnp_plane *plane = &port->planes[place.plane];
        const double highest = plane->bytes == 1 ? INT8_MAX : INT16_MAX;
        const float given = port->floor && values[element] < port->floor ? port->floor : values[element];
        const double value = given - plane->centre;
        const double digit = plane->coarser ? to_step(value, plane->step) - to_step(value, plane->coarser) : value;
        const double rounded = nearest(digit / plane->scale);
        const double kept = clip(rounded, -highest - 1, highest);
        const uint16_t activation = (uint16_t)(int16_t)kept;

        clipped += kept != rounded;
        start[place.offset] = (uint8_t)activation;
        if (plane->bytes == 2)
            start[place.offset + 1] = (uint8_t)(activation >> 8);
    }
    return clipped + (port->finer ? cnp_set_input(network, frame, port->finer, values) : 0);
}

void cnp_get_output(const struct cnp_network *network, enum cnp_frame frame, const struct cnp_port *port,
                    float *values)
{
    const uint8_t *const start = network->memory + frame_offset(network->program, frame);
    uint32_t element;

    for (element = 0; element < port->count; element++) {
        const struct cnp_place place = find(port, element);
        const struct cnp_plane *plane = &port->planes[place.plane];
        const uint8_t *const stored = start + place.offset;
        const int32_t top = (stored[plane->bytes - 1] ^ 0x80) - 0x80;
        const double real = (plane->bytes == 1 ? top : top * 256 + stored[0]) * plane->scale;

        values[element] = (float)(port->highest ? clip(nearest(real), port->lowest, port->highest) : real);
    }
}

int cnp_start(struct cnp_network *network, enum cnp_frame frame)
{
    const struct cnp_core *core = network->core;
    const struct cnp_program *program = network->program;
    const uint32_t offset = frame_offset(program, frame);

    if (CNP_READ(core, CNP_REG_STATUS) & CNP_STATUS_BUSY)
        return CNP_ERROR_BUSY;
    if (core->flush)
        core->flush(network->memory + offset, program->input_bytes);
    CNP_BARRIER();
    CNP_WRITE(core, CNP_REG_PROGRAM_BASE, network->address);
    CNP_WRITE(core, CNP_REG_PROGRAM_SIZE, program->program_bytes);
    CNP_WRITE(core, CNP_REG_WORK_BASE, network->address + program->program_bytes);
    CNP_WRITE(core, CNP_REG_WORK_SIZE, program->work_bytes);
    CNP_WRITE(core, CNP_REG_INPUT_BASE, network->address + offset);
    CNP_WRITE(core, CNP_REG_INPUT_SIZE, program->input_bytes);
    CNP_WRITE(core, CNP_REG_OUTPUT_BASE, network->address + offset + program->input_bytes);
    CNP_WRITE(core, CNP_REG_OUTPUT_SIZE, program->output_bytes);
    CNP_WRITE(core, CNP_REG_CONTROL, CNP_CONTROL_START);
    CNP_BARRIER();
    network->running = frame;
    return CNP_OK;
}

/* Gives the last status. The core's own counter tells the time, so no timer is needed. */
static uint32_t await_end(const struct cnp_core *core, uint64_t limit)
{
    uint32_t status, before = CNP_READ(core, CNP_REG_CYCLES);
    uint64_t waited = 0;

    while ((status = CNP_READ(core, CNP_REG_STATUS)) == CNP_STATUS_BUSY && waited < limit) {
        const uint32_t now = CNP_READ(core, CNP_REG_CYCLES);
        waited += now - before;
        before = now;
    }
    return status;
}

int cnp_finish(const struct cnp_network *network)
{
    const struct cnp_core *core = network->core;
    const struct cnp_program *program = network->program;
    const uint32_t status = await_end(core, program->cycle_limit);
    int result;

    if (status == CNP_STATUS_BUSY) {
        CNP_WRITE(core, CNP_REG_CONTROL, CNP_CONTROL_ABORT);
        await_end(core, program->cycle_limit);
        result = CNP_ERROR_TIMEOUT;
    } else {
        result = status & CNP_STATUS_DONE ? (int)CNP_READ(core, CNP_REG_FAULT) : CNP_ERROR_IDLE;
    }
    CNP_WRITE(core, CNP_REG_CONTROL, CNP_CONTROL_ACKNOWLEDGE);
    CNP_BARRIER();
    /* After the run, since the CPU may fetch lines ahead of need at any time. */
    if (core->invalidate)
        core->invalidate(network->memory + frame_offset(program, network->running) + program->input_bytes,
                         program->output_bytes);
    return result;
}
