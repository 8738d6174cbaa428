/* Prints the CPU seconds that an exported net takes for a row, over the coded rows on stdin. */
#include <stdio.h>
#include <time.h>

#include "net.h"

#define MOST_ROWS 5000

int main(void)
{
    static net_input_t x[MOST_ROWS][NET_INPUTS];
    size_t rows = fread(x, sizeof *x, MOST_ROWS, stdin), done = 0;
    clock_t began = clock();
    net_answer_t answer;
    volatile int16_t shown;

    for (; clock() - began < CLOCKS_PER_SEC / 5; done += rows)
        for (size_t row = 0; row < rows; row++) {
            net_run(x[row], &answer);
            shown = answer.classes[0];
        }
    printf("%g\n", (double)(clock() - began) / CLOCKS_PER_SEC / (double)done);
    return 0;
}
