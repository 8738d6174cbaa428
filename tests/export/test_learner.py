import functools
import re
import shutil
import subprocess

import numpy as np
import pytest

import tramjax as tj
from experiments.shared.toolchains import HAS_AVR, Kind, on_avr, on_host, order
from tests.export import examples
from tests.export.examples import exported

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
needs_avr = pytest.mark.skipif(not HAS_AVR, reason="needs gcc-avr, avr-libc and simavr")
TEACHABLE = ("frames", "frames, series", "blend, one output")


@functools.cache
def learning(kind="frames"):
    return exported(kind).with_learner(spare=2)


def wave(random, label, steps=64):
    """Classes 0 and 1 differ only in their speed, as do 2 and 3, and 4 and 5."""
    angles = (0.7, 2.3)[label % 2] * np.arange(steps) + random.uniform(0, 7)
    clean = np.column_stack([np.sin(angles), np.full(steps, label // 2 - 1)])
    return np.round(1024 * (1.4 * clean + random.normal(0, 0.2, clean.shape))).astype(int)


def digest(learner):
    values = np.column_stack([learner.sums, learner.counts]).ravel().tolist()
    return functools.reduce(lambda total, value: (31 * total + value) % 2**32, values, 0)


def course(found, lessons, has_windows=True):
    """Orders for the bench, and the lines that Python's learner says it must print."""
    random, classes, orders, lines = np.random.default_rng(0), len(found.learner.counts), [], []
    for start, learner in ((Kind.RESET, found.learner), (Kind.FORGET, found.learner.forget())):
        orders.append(order(start))
        lines.append([0, digest(learner)])
        for n in range(lessons):
            x, label = wave(random, n % classes, random.integers(1, 60)), n % classes
            x = random.choice([-32767, 32767], x.shape) if n % 7 == 6 else x
            said = learner.classify(x)
            orders.append(order(Kind.CLASSIFY, x))
            last = said.confidence[-1, 0], said.unfamiliar[-1], said.classes[-1, 0]
            lines.append([*last, digest(learner)])
            if has_windows and n % 2:
                learner = learner.learn(x, label, pace := int(random.integers(256)))
                orders += [order(Kind.LEARN, x, label, pace), order(Kind.LABEL, x)]
                lines += [[0, digest(learner)], [learner.label(x), digest(learner)]]
            else:
                learner = learner.teach(x, label)
                orders.append(order(Kind.TEACH, x, label))
                lines.append([0, digest(learner)])
        orders.append(order(Kind.TEACH, x, classes))  # no class, so nothing changes
        lines.append([0, digest(learner)])
    return orders, lines, learner


@needs_cc
@pytest.mark.parametrize("kind", TEACHABLE)
def test_python_is_taught_and_answers_as_the_c_is(kind, tmp_path):
    found = learning(kind)
    found.write(tmp_path)
    orders, lines, learner = course(found, 25)
    x = wave(np.random.default_rng(0), 0, 8)
    for _ in range(260):  # past the largest count
        learner = learner.learn(x, 0, 255)
        orders.append(order(Kind.LEARN, x, 0, 255))
        lines.append([0, digest(learner)])
    assert learner.counts[0] < 260 * 255
    assert len({line[0] for line in lines if len(line) == 4}) > 2  # several confidences
    assert on_host(tmp_path, found, orders) == lines


@pytest.mark.slow
@needs_avr
@pytest.mark.parametrize("kind", TEACHABLE)
def test_a_chip_with_16_bit_ints_is_taught_alike(kind, tmp_path):
    found = learning(kind)
    found.write(tmp_path)
    orders, lines, _ = course(found, 8, has_windows=False)
    assert on_avr(tmp_path, found, orders, "atmega1284p").lines == lines


def test_a_mean_is_that_of_its_lessons_in_any_order_and_spare_classes_are_taught():
    learner, random = learning().learner, np.random.default_rng(0)
    lessons = [(wave(random, n % 6), n % 6) for n in range(12)]

    def after(lessons):
        return functools.reduce(lambda taught, lesson: taught.teach(*lesson), lessons, learner)

    taught, in_turn = after(lessons), after(sorted(lessons, key=lambda lesson: lesson[1]))
    np.testing.assert_array_equal(taught.sums, in_turn.sums)
    assert [taught.label(wave(random, n % 6)) for n in range(18)] == [n % 6 for n in range(18)]
    np.testing.assert_array_equal(taught.counts, [123] * 4 + [122] * 2)
    np.testing.assert_array_equal(taught.teach(*lessons[0]).sums[1:], taught.sums[1:])


def test_whole_numbers_keep_the_distances_and_the_scores():
    x = wave(np.random.default_rng(0), 2, 200) / 1024
    for found in map(exported, ("frames", "frames, series")):
        net, integer = found.original, found.net
        state = tj.take(tj.analysis.hidden_states(net, x), -1)
        known = net.class_means
        exact = ((known["whitening"] @ np.asarray(net.pooled(state)) - known["means"]) ** 2).sum(
            axis=1
        )
        *_, last = integer.states(integer.coded(x))
        whole = ((integer.whitened(last) - integer.class_means.means) ** 2).sum(axis=1)
        np.testing.assert_allclose(
            whole / integer.class_means.limit, exact / known["limit"], rtol=0.1
        )
        centred = (s - s.mean() for s in (last.scores / integer.scales, state.scores))
        np.testing.assert_allclose(*centred, atol=0.5)


def test_bad_lessons_and_nets_that_cannot_learn_are_refused():
    learner, x = learning().learner, np.zeros((5, 2), int)
    for lesson, label, cause in ((x / 1, 0, "whole numbers"), (x.T, 0, "of 2"), (x, 6, "label")):
        with pytest.raises(tj.InputError, match=cause):
            learner.teach(lesson, label)
    with pytest.raises(tj.InputError, match="means of one column of classes"):
        exported("leaky").with_learner()


BOARD = r"""
#include <avr/eeprom.h>
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>
#include <string.h>

const char input[] PROGMEM = INPUT;
void setup(), loop(), power_cut();
struct {
    const char *at = input;
    void begin(long) { UCSR0B = 1 << TXEN0; }
    int peek()
    {
        if (!pgm_read_byte(at)) { cli(); sleep_mode(); }
        return pgm_read_byte(at);
    }
    int read() { if (peek() == '!') power_cut(); return pgm_read_byte(at++); }
    long parseInt()
    {
        long number = 0;
        while (peek() >= '0' && peek() <= '9') number = 10 * number + read() - '0';
        return number;
    }
    void print(char c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; }
    void print(const char *text) { while (*text) print(*text++); }
    void print(int number) { char text[8]; print(itoa(number, text, 10)); }
    void println(const char *text) { print(text), print('\n'); }
} Serial;
struct {
    template <class T>
    T &get(int at, T &t) { eeprom_read_block(&t, (void *)at, sizeof t); return t; }
    template <class T>
    void put(int at, const T &t) { eeprom_update_block(&t, (void *)at, sizeof t); }
} EEPROM;
#include "examples/net_serial/net_serial.ino"
void power_cut() { memset(&learner, 0, sizeof learner); setup(); }
int main() { for (setup();;) loop(); }
"""


@pytest.mark.slow
@needs_avr
def test_the_sketch_is_taught_on_an_atmega328p_and_remembers_after_a_power_cut(tmp_path):
    classes = (examples.category("y", "a", "b"),)
    found = tj.export.convert(
        *examples.trained(*examples.blended(classes, kept="inputs"))
    ).with_learner()
    found.write(tmp_path)
    random = np.random.default_rng(0)
    lesson, new = ((10 + 4 * wave(random, 3) / 1024) * found.raw_scale for _ in range(2))
    texts = [" ".join(map(str, raw.round().astype(int).ravel())) for raw in (lesson, new)]
    (tmp_path / "EEPROM.h").write_text("")
    (tmp_path / "board.cpp").write_text(
        BOARD.replace("INPUT", f'"t2 {texts[0]} x s ! {texts[1]} "')
    )
    flags = ["-mmcu=atmega328p", "-Os", "-std=gnu++11", "-Wall", "-Werror", "-I.", "-o", "board"]
    subprocess.run(["avr-g++", *flags, "board.cpp", "-x", "c++", "net.c"], cwd=tmp_path, check=True)
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", "board"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60).stderr
    lines = re.findall(r"\x1b\[32m(.*?)\.\n", said)
    lesson, new = (found.code(raw.round()) for raw in (lesson, new))
    wanted = found.learner.teach(lesson, 2).classify(new)
    assert "saved" in lines and wanted.classes[-1] == 2
    assert lines[-1].startswith(f"2 {wanted.confidence[-1, 0]}%")


def test_a_series_is_one_lesson_however_often_it_is_taught_on_the_way():
    learner, x = learning("frames, series").learner.forget(), wave(np.random.default_rng(0), 1)
    taught = learner.teach(x, 1)
    assert taught.counts.sum() == 1
    np.testing.assert_array_equal(taught.sums, learner.learn(x, 1, 1).sums)
