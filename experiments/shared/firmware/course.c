/* Runs whole recordings through an exported learner, for Python to call. */
#include "net.c"

void teach(net_learner_t *learner, const net_input_t *x, int steps, int label)
{
    net_state_t state;
    net_answer_t answer;

    net_reset(&state);
    for (; steps; steps--, x += NET_INPUTS) {
        net_step(&state, x, &answer);
        net_teach(learner, &state, label);
    }
}

/* For each sample: the exported net's class; the learner's; its doubt; and that class's distance. */
void classify(const net_learner_t *learner, const net_input_t *x, int steps, int32_t (*said)[4])
{
    net_state_t state;
    net_answer_t answer;
    int16_t white[VALUES];

    net_reset(&state);
    for (; steps; steps--, x += NET_INPUTS, said++) {
        int best;

        net_step(&state, x, &answer);
        (*said)[0] = answer.classes[0];
        net_classify(learner, &state, &answer);
        (*said)[1] = best = answer.classes[0];
        (*said)[2] = answer.unfamiliar;
        whiten(&state, white, VALUES);
        (*said)[3] = learner->counts[best] ? (int32_t)taught_distance(white, learner->sums[best], learner->counts[best]) : 0;
    }
}
