/* Runs exported programs on a cnp core. C99, with no operating system, heap or C library. */
#ifndef CNP_DRIVER_H
#define CNP_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "cnp_registers.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A result is CNP_OK, one of these, or above zero the core's own CNP_FAULT_... */
enum {
    CNP_OK = 0,
    CNP_ERROR_NO_CORE = -1,    /* the identity register is wrong: check the bitstream and the address */
    CNP_ERROR_OTHER_CORE = -2, /* the fingerprints differ: compile the program for this target */
    CNP_ERROR_MEMORY = -3,     /* too small, not at a multiple of 256, or reaching past 4 GiB */
    CNP_ERROR_BUSY = -4,       /* another run has not ended */
    CNP_ERROR_IDLE = -5,       /* there is no run to wait for */
    CNP_ERROR_TIMEOUT = -6     /* the run took far longer than predicted, and was told to abort */
};

/* A frame holds the inputs and outputs of one run. There are two, to work on one while the other runs. */
enum cnp_frame { CNP_FRAME_A, CNP_FRAME_B };

/* What `cnp export` writes. An element's place is the sum of one place from each axis. */
struct cnp_place {
    int32_t offset; /* bytes into a frame */
    int32_t plane;
};

struct cnp_axis {
    uint32_t size;
    const struct cnp_place *places;
};

struct cnp_plane { /* a channel */
    double scale;  /* the real value of the integer 1 */
    uint8_t bytes; /* of an activation: 1 or 2 */
    double centre; /* of an input: the real value of the integer 0 */
    double step, coarser; /* of an input's digit: the input rounded to one, less it rounded to the other */
};

struct cnp_port {
    const char *name; /* in the model */
    uint32_t count;   /* elements */
    uint32_t rank;
    const struct cnp_axis *axes;
    const struct cnp_plane *planes;
    double lowest, highest; /* of a port that holds integers; otherwise both 0 */
    float floor; /* of an input that masks a Softmax: a lower value hides no more; otherwise 0 */
    const struct cnp_port *finer; /* the next digit of an input that has more than 16 bits */
};

struct cnp_program {
    uint32_t fingerprint;
    uint32_t program_bytes, work_bytes, input_bytes, output_bytes;
    uint64_t cycle_limit;
    const uint32_t *image;
    uint32_t input_count, output_count, class_count;
    const struct cnp_port *inputs, *outputs;
    const char *const *classes;
};

/* The board. Leave the functions null only where the memory is not cached. */
struct cnp_core {
    volatile uint32_t *registers;
    void (*flush)(void *start, size_t bytes);      /* writes the cache back to DRAM */
    void (*invalidate)(void *start, size_t bytes); /* makes the CPU read DRAM again */
};

/* A program in memory. Several may share a core, and run in turn. */
struct cnp_network {
    const struct cnp_core *core;
    const struct cnp_program *program;
    uint8_t *memory;
    uint32_t address;
    enum cnp_frame running;
};

/* Checks the core and copies the program into `memory`, which the core sees at `address`. */
int cnp_load(struct cnp_network *network, const struct cnp_core *core, const struct cnp_program *program,
             void *memory, uint32_t address, size_t bytes);

/* Sets the state of a program compiled with --feedback to zero, as cnp_load does. */
int cnp_reset_state(const struct cnp_network *network);

/* `values` are `port->count` elements in the model's layout. Gives how many were clipped or NaN. */
uint32_t cnp_set_input(const struct cnp_network *network, enum cnp_frame frame, const struct cnp_port *port,
                       const float *values);

int cnp_start(struct cnp_network *network, enum cnp_frame frame);

/* Waits for the run that cnp_start began. It also clears the interrupt, for those who enable it. */
int cnp_finish(const struct cnp_network *network);

void cnp_get_output(const struct cnp_network *network, enum cnp_frame frame, const struct cnp_port *port,
                    float *values);

/* Such as CNP_REG_CYCLES or CNP_REG_SATURATED, which last until the next start. */
uint32_t cnp_read_register(const struct cnp_core *core, uint32_t offset);

#ifdef __cplusplus
}
#endif

#endif
