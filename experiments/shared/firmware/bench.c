/* Puts an exported net through its paces, on the host or on a simulated AVR.
 *
 * It is given 32-bit words: on stdin, or on AVR in flash. Each order begins with four of them, which
 * are its kind, its steps and two arguments, and then come its samples. It prints a line for each
 * order. On AVR it also prints the cycles and the bytes of stack that each call took.
 */
#include <stdio.h>

#include "net.h"

enum { END, ANSWER, ANSWER_RAW, RESET, FORGET, LEARN, LABEL, TEACH, CLASSIFY };

#ifdef __AVR__
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>

static const int32_t words[] PROGMEM = {
#include "words.h"
};
static volatile uint16_t turns;
static uint16_t top, stopped;
extern uint8_t __heap_start;

static int32_t next(void)
{
    static const int32_t *word = words;

    return (int32_t)pgm_read_dword(word++);
}

static void put(char c)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)c;
}

ISR(TIMER1_OVF_vect)
{
    turns++;
}
#else
static int32_t next(void)
{
    int32_t word;

    return fread(&word, sizeof word, 1, stdin) ? word : END;
}

static void put(char c)
{
    putchar(c);
}
#endif

static void show(int64_t number)
{
    uint64_t size = number < 0 ? 0 - (uint64_t)number : (uint64_t)number, place = 1;

    if (number < 0)
        put('-');
    while (place <= size / 10)
        place *= 10;
    for (; place; place /= 10)
        put((char)('0' + size / place % 10));
    put(' ');
}

#ifdef __AVR__
/* The free RAM is painted before a call, so the paint that has gone shows its stack. */
static void report(void)
{
    uint8_t *deepest = &__heap_start;
    uint32_t cycles;

    while (*deepest == 0xa5)
        deepest++;
    cycles = (uint32_t)turns << 16 | stopped;
    put('\n'), put('@'), show(cycles), show(top + 1 - (uint16_t)deepest), put('\n');
}

#define MEASURED(call)                                                             \
    do {                                                                           \
        top = SP;                                                                  \
        for (volatile uint8_t *at = &__heap_start; (uint16_t)at <= top; at++)      \
            *at = 0xa5;                                                            \
        turns = TCNT1 = 0, TCCR1B = 1;                                             \
        call;                                                                      \
        stopped = TCNT1, TCCR1B = 0;                                               \
        report();                                                                  \
    } while (0)
#else
#define MEASURED(call) call
#endif

static int32_t raw[NET_INPUTS];
static net_input_t x[NET_INPUTS];
static net_answer_t answer;
#ifndef ROWS
static net_state_t state;
#endif

/* Take one sample. Returns what the net's function does. */
static int take(int is_raw)
{
#ifdef NET_RAW_SCALE
    if (is_raw)
        net_code(raw, x);
#else
    (void)is_raw;
#endif
#if defined ROWS
    return net_run(x, &answer);
#elif defined STRINGS
    for (int j = 0; j < NET_INPUTS; j++) /* the blank that begins a string is no symbol */
        net_step(&state, x[j] > 0 ? j : NET_INPUTS, &answer);
    return 1;
#elif defined NET_DELAY
    return net_step(&state, x, &answer);
#else
    net_step(&state, x, &answer);
    return 1;
#endif
}

static void give_answer(int32_t steps, int is_raw)
{
    int done = 0;

#if defined STRINGS
    net_reset(&state, &answer);
#elif defined NET_DELAY
    if (net_reset(&state, 0) || net_step(&state, x, &answer) || !net_reset(&state, (uint32_t)steps))
        return;
#elif !defined ROWS
    net_reset(&state);
#endif
    while (steps--) {
        for (int j = 0; j < NET_INPUTS; j++)
            x[j] = (net_input_t)(raw[j] = next());
        MEASURED(done = take(is_raw));
    }
#ifdef NET_DELAY
    for (int32_t call = 0; call < NET_DELAY; call++) {
        if (done)
            return;
        x[0] = 12345; /* which must not be read */
        MEASURED(done = take(0));
    }
#endif
    show(done);
    for (int k = 0; k < NET_OUTPUTS; k++)
        show(answer.scores[k]);
    for (int k = 0; k < NET_TARGETS; k++) {
#ifdef NET_CLASSES
        show(answer.classes[k]);
#endif
#ifdef CONFIDENCE
        show(answer.confidence[k]);
#endif
    }
#ifdef UNFAMILIAR
    show(answer.unfamiliar);
#endif
}

#ifdef NET_LONGEST_LESSON
static void obey(int32_t kind, int steps, int32_t first, int32_t second)
{
    static net_learner_t learner;
    uint32_t digest = 0;
    int label = 0;

    if (kind == RESET) {
        net_learner_reset(&learner);
    } else if (kind == FORGET) {
        net_learner_forget(&learner);
    } else if (kind == TEACH || kind == CLASSIFY) {
#ifdef NET_DELAY
        net_reset(&state, (uint32_t)steps);
#else
        net_reset(&state);
#endif
        while (steps--) {
            for (int j = 0; j < NET_INPUTS; j++)
                x[j] = (net_input_t)next();
            take(0);
            if (kind == TEACH)
                MEASURED(net_teach(&learner, &state, (int)first));
            else
                MEASURED(net_classify(&learner, &state, &answer));
        }
        if (kind == CLASSIFY)
            label = answer.classes[0], show(answer.confidence[0]), show(answer.unfamiliar);
    } else {
#ifndef __AVR__ /* a window would take the RAM that the others need */
        static net_input_t window[4096 * NET_INPUTS];

        for (int at = 0; at < steps * NET_INPUTS; at++)
            window[at] = (net_input_t)next();
        if (kind == LEARN)
            net_learn(&learner, window, steps, (int)first, (uint8_t)second);
        else
            label = net_label(&learner, window, steps);
#endif
        (void)second;
    }
    for (unsigned k = 0; k < NET_LEARNER_CLASSES; k++) {
        for (unsigned j = 0; j < sizeof learner.sums[0] / 4; j++)
            digest = 31 * digest + (uint32_t)learner.sums[k][j];
        digest = 31 * digest + learner.counts[k];
    }
    show(label), show(digest);
}
#endif

int main(void)
{
    int32_t kind;

#ifdef __AVR__
    UCSR0B = 1 << TXEN0, TIMSK1 = 1 << TOIE1;
    sei();
#endif
    while ((kind = next()) != END) {
        int32_t steps = next(), first = next(), second = next();

        if (kind <= ANSWER_RAW)
            give_answer(steps, kind == ANSWER_RAW);
#ifdef NET_LONGEST_LESSON
        else
            obey(kind, (int)steps, first, second);
#else
        (void)first, (void)second;
#endif
        put('\n');
    }
#ifdef __AVR__
    cli();
    sleep_mode(); /* which ends the simulation */
#endif
    return 0;
}
