// An Arty with its USB serial adapter. Standard input and output are the host's end of the line.
// Usage: arty BAUD BYTES_PER_FAULT. SIGUSR1 presses the reset button; SIGTERM ends it with a report.
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <random>

#include "Vtop.h"
#include "Vtop__Dpi.h"

constexpr unsigned CHARACTER_BITS = 10;
constexpr unsigned IDLE_BITS = 200;  // after which the board waits for the host, to spare the processor

static double half_periods[2];
static volatile sig_atomic_t pressed, ended;

void set_period(int clock, double nanoseconds) { half_periods[clock] = nanoseconds / 2; }

// One direction of the line. It loses a byte, or flips a bit of one, now and then.
struct Noise {
    unsigned bytes_per_fault;
    std::mt19937 generator;
    unsigned dropped = 0, corrupted = 0;

    bool passes(uint8_t& byte) {
        if (!bytes_per_fault || generator() % bytes_per_fault) return true;
        if (dropped <= corrupted) return !++dropped;
        ++corrupted;
        byte ^= 1 << generator() % 8;
        return true;
    }
};

int main(int, char** arguments) {
    const double bit_ns = 1e9 / atof(arguments[1]);
    const unsigned bytes_per_fault = atoi(arguments[2]);
    Noise to_board{bytes_per_fault, std::mt19937(1)}, to_host{bytes_per_fault, std::mt19937(2)};
    signal(SIGUSR1, [](int) { pressed = 1; });
    signal(SIGTERM, [](int) { ended = 1; });

    VerilatedContext context;
    context.threads(1);
    context.randReset(2);
    context.randSeed(1);
    Vtop board(&context);
    board.core_clock = board.user_clock = 0;
    board.uart_rx = board.reset_n = 1;
    board.eval();

    std::deque<bool> levels;  // yet to be sent to the board
    double edges[2] = {half_periods[0], half_periods[1]}, next_bit = 0, next_sample = 0;
    unsigned sampled = 0, shifted = 0, idle = 0, leds_seen = 0;
    while (!ended) {
        const bool user = edges[1] < edges[0];
        const double now = edges[user];
        edges[user] += half_periods[user];
        (user ? board.user_clock : board.core_clock) ^= 1;
        board.eval();

        if (!sampled && !board.uart_tx) {
            sampled = 1;
            next_sample = now + 1.5 * bit_ns;
        } else if (sampled && now >= next_sample) {
            next_sample += bit_ns;
            shifted = shifted >> 1 | board.uart_tx << 8;
            if (++sampled == CHARACTER_BITS) {
                uint8_t byte = shifted;
                if (board.uart_tx && to_host.passes(byte) && write(STDOUT_FILENO, &byte, 1) != 1) return 1;
                sampled = idle = 0;
            }
        }

        if (now < next_bit) continue;
        next_bit += bit_ns;
        leds_seen |= board.leds;
        board.reset_n = !pressed;
        if (pressed) pressed = idle = 0;
        pollfd host{STDIN_FILENO, POLLIN};
        uint8_t byte;
        if (levels.empty() && poll(&host, 1, ++idle > IDLE_BITS ? 10 : 0) > 0) {
            if (read(STDIN_FILENO, &byte, 1) != 1) return 1;
            idle = 0;
            if (to_board.passes(byte))
                for (unsigned bit = 0; bit < CHARACTER_BITS; ++bit) levels.push_back((0x200 | byte << 1) >> bit & 1);
        }
        if (!levels.empty()) {
            board.uart_rx = levels.front();
            levels.pop_front();
        }
    }
    fprintf(stderr, "{\"dropped\": [%u, %u], \"corrupted\": [%u, %u], \"leds\": %u}\n", to_board.dropped,
            to_host.dropped, to_board.corrupted, to_host.corrupted, leds_seen);
}
