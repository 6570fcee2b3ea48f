/* An application of the driver. Python gives it the registers and the DRAM of the Verilated core. */
#include <stdint.h>

uint32_t (*read_register)(uint32_t offset);
void (*write_register)(uint32_t offset, uint32_t value);
void (*flush)(void *start, uintptr_t bytes);
void (*invalidate)(void *start, uintptr_t bytes);

#define CNP_READ(core, offset) ((void)(core), read_register(offset))
#define CNP_WRITE(core, offset, value) write_register(offset, value)
#include "cnp_driver.c"
#include "net_program.h"

const uint32_t memory_bytes = NET_MEMORY_BYTES;
uint8_t memory[NET_MEMORY_BYTES]; /* the CPU's cache of it */
uint32_t saturated;

static struct cnp_core core;
static struct cnp_network network;
static struct cnp_program program;

int load(uint32_t address, uint32_t bytes, uint32_t cycle_limit)
{
    core.flush = flush;
    core.invalidate = invalidate;
    program = net_program;
    if (cycle_limit)
        program.cycle_limit = cycle_limit;
    return cnp_load(&network, &core, &program, memory, address, bytes);
}

int start(void) { return cnp_start(&network, CNP_FRAME_A); }
int reset_state(void) { return cnp_reset_state(&network); }
int finish(void) { return cnp_finish(&network); }
const char *class_name(uint32_t index) { return net_program.classes[index]; }

/* Each sample's inputs lie one after another, and likewise its outputs. Frames change while the core runs. */
int run(uint32_t samples, const float *in, float *out)
{
    uint32_t sample, port;
    int result;

    for (sample = 0; sample <= samples; sample++) {
        const enum cnp_frame next = sample % 2, previous = !next;

        for (port = 0; sample < samples && port < program.input_count; in += program.inputs[port++].count)
            saturated += cnp_set_input(&network, next, &program.inputs[port], in);
        if (sample && (result = cnp_finish(&network)))
            return result;
        if (sample)
            saturated += cnp_read_register(&core, CNP_REG_SATURATED);
        if (sample < samples && (result = cnp_start(&network, next)))
            return result;
        for (port = 0; sample && port < program.output_count; out += program.outputs[port++].count)
            cnp_get_output(&network, previous, &program.outputs[port], out);
    }
    return CNP_OK;
}
