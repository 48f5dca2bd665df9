# Pentina, Sharmanska and Lampert's SeqMT. With c_power 1, errors cost as in the other learners.
estimator: curriculum
label: Curriculum
params: {C: 1.0, c_power: 1.0, order: greedy, chains: false}
