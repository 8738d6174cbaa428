/* Prints the whole-number scores. Each case on stdin is a count of steps, and then its inputs. */
#include <stdio.h>

#include "net.h"

static int read_step(my_input_t *x)
{
    int value = 0;

    for (int j = 0; j < MY_INPUTS && scanf("%d", &value) == 1; j++)
        x[j] = (my_input_t)value;
    return value;
}

int main(void)
{
    my_input_t x[MY_INPUTS];
    my_answer_t answer;
    int steps, stable = 1;

    while (scanf("%d", &steps) == 1) {
#if defined ROWS
        read_step(x);
        stable = my_run(x, &answer);
#elif defined SERIES
        my_state_t state;

        my_reset(&state, (uint32_t)steps);
        do
            read_step(x);
        while (!my_step(&state, x, &answer));
        if (my_step(&state, x, &answer) || my_reset(&state, 0) || my_step(&state, x, &answer))
            return 1;
#elif defined STRINGS
        my_state_t state;

        read_step(x); /* the blank */
        my_reset(&state, &answer);
        while (--steps) {
            read_step(x);
            for (int j = 0; j < MY_INPUTS; j++)
                my_step(&state, x[j] > 0 ? j : MY_INPUTS, &answer);
        }
#else
        my_state_t state;

        my_reset(&state);
        while (steps--) {
            read_step(x);
            my_step(&state, x, &answer);
        }
#endif
        for (int k = 0; k < MY_OUTPUTS; k++)
            printf("%lld ", (long long)answer.scores[k]);
#if defined ROWS
        printf("%d 0\n", stable);
#else
        printf("%d %d\n", stable, (int)sizeof state);
#endif
    }
    return 0;
}
