/* TRAM (Saad 1992) in plain C: the `paper` preset (docs/guide/tram.md), as an oracle and speed baseline.
 *
 *   cc -O3 -march=native -DI=6 -DH=3 -DO=1 reference.c -o reference
 *   ./reference parity|teacher SEEDS SWEEPS MAX_ITERATIONS [DECAY [SELECTED]]
 *
 * Prints one JSON line. Medians count an unsolved seed as infinite (null).
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define D (H + O)                  /* dynamic neurons: hidden, then output */
#define N (D + I + 1)              /* sources: dynamic, input, threshold */
#define LANES ((D + 7) / 8 * 8)    /* D padded for the vector unit */
#define MAX_P (1 << I)
#define HORIZON 16
#define CONSIDERED (H < 3 ? 1 : H / 3)
#define ETA 0.4f
#define OUTPUT_EMPHASIS 3.0f
#define EACH(i, n) for (int i = 0; i < (n); i++)

typedef float State[LANES];
typedef struct { State v[HORIZON + 3]; int end, stable; } Path; /* v[end]: endpoint */

static State W[N];                 /* W[j][i]: from source j to neuron i */
static float X[MAX_P][I + 1], Y[MAX_P][O];
static Path actual[MAX_P], target[MAX_P];
static int P, correct[MAX_P];
static long learning_steps, presentations;
static uint64_t rng;

static uint64_t draw(void) { /* SplitMix64 */
  uint64_t z = rng += 0x9e3779b97f4a7c15ULL;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
  return z ^ z >> 31;
}
static float uniform(void) { return (draw() >> 40) / 8388608.0f - 1; }
static void random_weights(void) { EACH(j, N) EACH(i, D) W[j][i] = uniform(); }

static inline void drive(int p, State out) {
  State u = {0};
  EACH(j, I + 1) EACH(i, LANES) u[i] += W[D + j][i] * X[p][j];
  memcpy(out, u, sizeof u);
}
static inline void step(const State input, const State v, State next) { /* Eq. 2 */
  State u;
  memcpy(u, input, sizeof u);
  EACH(j, D) EACH(i, LANES) u[i] += W[j][i] * v[j];
  EACH(i, LANES) next[i] = u[i] >= 0 ? 1 : -1;
}
static int run(int p) {
  Path *a = &actual[p];
  State input;
  drive(p, input);
  EACH(i, LANES) a->v[0][i] = -1;
  a->stable = 0;
  for (int t = 0; t <= HORIZON && !a->stable; t++) {
    step(input, a->v[t], a->v[t + 1]);
    a->stable = t > 0 && !memcmp(a->v[t], a->v[t + 1], D * sizeof(float));
    a->end = t;
  }
  return correct[p] = a->stable && !memcmp(a->v[a->end] + H, Y[p], sizeof Y[p]);
}
static int solved(void) {
  int right = 0;
  EACH(p, P) right += run(p);
  return right == P;
}
static void adopt(int p) {
  target[p].end = actual[p].end;
  memcpy(target[p].v, actual[p].v, (actual[p].end + 2) * sizeof(State));
}

/* For each hidden j: does Eq. 28 oppose v[j], and what does Eq. 26 gain by a flip? */
static void score(int p, const State v, const State tau, int *wants_flip, float *gain) {
  State input, next;
  drive(p, input);
  step(input, v, next);
  EACH(j, H) {
    float delta = 0, support = 0;
    EACH(i, D) {
      delta += (tau[i] - next[i]) * (i < H ? 1 : OUTPUT_EMPHASIS) * W[j][i];
      support += tau[i] * W[j][i];
    }
    wants_flip[j] = delta * v[j] < 0;
    gain[j] = -2 * v[j] * support;
  }
}
static void top(const float *value, int k, int *chosen) {
  EACH(j, H) {
    int rank = 0;
    EACH(q, H) rank += value[q] > value[j] || (value[q] == value[j] && q < j);
    chosen[j] = rank < k;
  }
}

static void define_stable_state(int p, State s) {
  int wants_flip[H], flipped;
  float gain[H], last_gain[H];
  memcpy(s, actual[p].v[actual[p].end], sizeof(State));
  memcpy(s + H, Y[p], sizeof Y[p]); /* Eq. 10 */
  EACH(j, H) last_gain[j] = -INFINITY;
  do {
    score(p, s, s, wants_flip, gain);
    flipped = 0;
    EACH(j, H) if (wants_flip[j] && gain[j] > last_gain[j])
      s[j] = -s[j], last_gain[j] = gain[j], flipped = 1;
    learning_steps += flipped;
  } while (flipped);
}

/* With `selected` NULL: the trial pass, which only adds to `total` (Eq. 27). */
static void backward_pass(int p, const int *selected, float *total) {
  int wants_flip[H], chosen[H];
  float gain[H], cumulative[H] = {0};
  for (int t = target[p].end - 1; t >= 1; t--) {
    float *v = memcpy(target[p].v[t], actual[p].v[t], sizeof(State));
    score(p, v, target[p].v[t + 1], wants_flip, gain);
    if (!selected) {
      EACH(j, H) cumulative[j] += gain[j], total[j] += gain[j];
      top(cumulative, CONSIDERED, chosen);
    }
    int flipped = 0;
    EACH(j, H) if ((selected ? selected : chosen)[j] && wants_flip[j]) v[j] = -v[j], flipped = 1;
    if (selected) learning_steps += flipped;
  }
}

static void define_targets(int n_selected) {
  float total[H] = {0};
  int selected[H];
  EACH(p, P) {
    if (correct[p]) { adopt(p); continue; }
    Path *g = &target[p];
    g->end = 1 + draw() % actual[p].end;
    memcpy(g->v[0], actual[p].v[0], sizeof(State));
    define_stable_state(p, g->v[g->end]);
    memcpy(g->v[g->end + 1], g->v[g->end], sizeof(State));
    backward_pass(p, NULL, total);
  }
  top(total, n_selected, selected);
  EACH(p, P) if (!correct[p]) backward_pass(p, selected, NULL);
}

static void perceptron(int p, const State v, const State tau) { /* Eq. 22 */
  State input, next, error = {0}, mass = {0};
  drive(p, input);
  step(input, v, next);
  if (!memcmp(next, tau, D * sizeof(float))) return;
  learning_steps++;
  EACH(i, D) error[i] = ETA * (tau[i] - next[i]);
  EACH(j, D) EACH(i, LANES) W[j][i] += error[i] * v[j];
  EACH(j, I + 1) EACH(i, LANES) W[D + j][i] += error[i] * X[p][j];
  EACH(j, N) EACH(i, LANES) mass[i] += fabsf(W[j][i]);
  EACH(i, D) if (error[i]) {
    if (2 * fabsf(W[i][i]) > mass[i]) W[i][i] = 0.1f * uniform();
    else if (2 * fabsf(W[N - 1][i]) > mass[i]) W[N - 1][i] = 0.1f * uniform();
  }
}

static void fit_weights(int sweeps) {
  static int order[MAX_P];
  for (int wrong = 1; sweeps-- && wrong;) {
    EACH(p, P) { int q = draw() % (p + 1); order[p] = order[q], order[q] = p; }
    wrong = 0;
    EACH(q, P) {
      int p = order[q];
      presentations++;
      if (run(p)) { adopt(p); continue; }
      wrong++;
      EACH(t, target[p].end + 1) perceptron(p, target[p].v[t], target[p].v[t + 1]);
    }
  }
}

static void make_task(int teacher) {
  for (P = 0; !P;) {
    if (teacher) random_weights();
    EACH(bits, MAX_P) {
      EACH(j, I) X[P][j] = bits >> j & 1 ? 1 : -1;
      X[P][I] = 1;
      if (teacher) {
        run(P);
        if (!actual[P].stable) continue;
        memcpy(Y[P], actual[P].v[actual[P].end] + H, sizeof Y[P]);
      } else Y[P][0] = __builtin_parity(bits) ? -1 : 1;
      P++;
    }
  }
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}
static void print_median(const char *name, double *values, int n) {
  qsort(values, n, sizeof *values, ascending);
  printf(isinf(values[n / 2]) ? "\"%s\": null, " : "\"%s\": %g, ", name, values[n / 2]);
}

int main(int argc, char **argv) {
  if (argc < 5) return fputs("usage: see the top of reference.c\n", stderr), 2;
  int teacher = !strcmp(argv[1], "teacher"), seeds = atoi(argv[2]), sweeps = atoi(argv[3]);
  int limit = atoi(argv[4]), n_selected = argc > 6 ? atoi(argv[6]) : 1, wins = 0;
  float decay = argc > 5 ? atof(argv[5]) : 0;
  double iterations[seeds], steps[seeds], kept[seeds], all_iterations = 0;
  clock_t start = clock();
  EACH(seed, seeds) {
    rng = 7919ULL * seed + 1;
    make_task(teacher);
    random_weights();
    learning_steps = 0;
    int n = 0, done;
    for (; !(done = solved()) && n < limit; n++) {
      define_targets(n_selected);
      EACH(j, N) EACH(i, D) W[j][i] *= 1 - decay;
      fit_weights(sweeps);
    }
    wins += done, all_iterations += n;
    iterations[seed] = done ? n : INFINITY;
    steps[seed] = done ? learning_steps : INFINITY;
    kept[seed] = (double)P / MAX_P;
  }
  printf("{\"solved\": %g, ", (double)wins / seeds);
  print_median("median_iterations", iterations, seeds);
  print_median("median_learning_steps", steps, seeds);
  print_median("median_patterns_kept", kept, seeds);
  printf("\"iterations\": %.0f, \"presentations\": %ld, \"seconds\": %g}\n", all_iterations,
         presentations, (double)(clock() - start) / CLOCKS_PER_SEC);
}
