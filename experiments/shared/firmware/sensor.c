/* The least firmware around an exported series net: it feeds samples, and shows each class. */
#include "net.h"

volatile net_input_t sensor[NET_INPUTS];
volatile uint32_t length;
volatile int16_t shown;

void _start(void)
{
    static net_state_t state;
    net_input_t x[NET_INPUTS];
    net_answer_t answer;

    while (net_reset(&state, length)) {
        do
            for (int j = 0; j < NET_INPUTS; j++)
                x[j] = sensor[j];
        while (!net_step(&state, x, &answer));
        shown = answer.classes[0];
    }
    for (;;) {}
}
