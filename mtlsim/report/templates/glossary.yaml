# What the report's terms mean. Quantities and verdicts are defined where they are declared.
terms:
  task: One distribution of inputs and outcomes. In a table, a task is the group of rows with one value of the task column.
  learner: A method that is fitted to the data, with its parameters.
  replicate: One independent repetition of the whole experiment. On a table, it is one random split of the rows.
  setting: One combination of the values that the study varies, apart from the sample size.
  claim: >-
    A statement about how a quantity behaves as the sample, or another variable, grows. A claimed rate is an upper bound
    with an unknown constant, unless it says otherwise. A claim without a rate says that the quantity tends to zero.
  verdict: What the data say of a claim, over the range that was measured. No simulation can prove a claim.
  slope: >-
    In a rate, the slope of a curve on logarithmic axes: $-1$ means that twice the sample halves the quantity, and $-1/2$
    that four times the sample does. Brackets hold its 95% interval. In a model, the effect of one unit of a feature.
  window: The sizes to which a slope is fitted, which are the largest ones unless the study names others.
  Bayes risk: The least risk, $U^*$, that any predictor can have. The predictor that reaches it is the Bayes rule.
  $U$: A fit's risk, which is its error rate or its mean squared error, averaged over the tasks. $U^*$ is the least possible.
  Bayes rule: The best possible predictor for a task, which is known because the task is simulated.
  floor: A positive limit below which a quantity cannot fall, however large the sample is.
  floor of pooling: The least excess risk of any single function that all the tasks must share.
  population curve: >-
    What a learner would get if its sample were replaced by the distribution itself, with the same penalty. It has no
    sampling noise, so it shows the learner's bias, and where the measured curve is heading.
  predicted curve: An approximation to a ridge learner's mean risk, computed from the distribution without any sample.
  integration error: The estimated numerical error of a risk. On simulated tasks a risk is an integral, not a test-set average.
  paired difference: The difference between two learners on the same sample, which is less noisy than either alone.
  size to match: >-
    The sample size at which the baseline is as good as this learner. It is read off the baseline's curve, so it is
    missing outside the measured sizes. Its interval holds for that row alone.
  baseline: The learner with which the others are compared.
  duality gap: A bound on how far a fit's objective is above the optimum, as a fraction of that objective.
  RKHS: A reproducing kernel Hilbert space, the space of functions that a kernel defines. Its norm measures roughness.
  hinge loss: The loss $\max(0, 1 - y f(x))$, which a support vector machine minimises in place of the error rate.
  held-out: Rows that are kept from the learner, and used only to score it.
  split: One random division of a table into training rows and held-out rows.
  target: The tasks whose risk matters, when the others only supply data.
  family: The set of simulated tasks, with the rule that generates their data.
  excess loss: >-
    A fit's expected loss $E$, such as the hinge loss, less the least possible, $E^*$. Under the hinge loss it bounds the
    excess risk.
  penalty: >-
    What a learner adds to its loss on the sample, to keep its functions smooth and the tasks alike: a weighted sum of
    their squared norms.
  population minimiser: The fit $f^H$ that a learner would find with the distribution in place of its sample, and the same penalty.
  standard error: How far a mean over the replicates may be from its limit, as a standard deviation.
  oracle: A learner that is given the truth, which no real method has. It shows what is possible, and is not ranked.
  empirical SE: The standard deviation of an estimate over the replicates.
  model SE: The root mean square of the standard errors that a method reports. It should be near the empirical SE.
  RMSE: The root of the mean squared error of an estimate.
  coverage: The share of a method's intervals that hold the truth.
  frequency: A task's probability of supplying the next point.
  curriculum: An order in which tasks are learned, each starting from the solution of the one before.
  log loss: Minus the mean logarithm of the probability that a model gave to the true class. Lower is better.
  AUC: >-
    The chance that a model ranks a positive row above a negative one of the same task: $1/2$ for guessing, and 1 at best.
    It is computed within each task, so a model gains nothing from knowing that one task has more positives than another.
  Theorem 4: >-
    Chen and Gao's main result: the excess risk of the multi-task support vector machine falls at least as fast as a
    power of $1/\log N$.
  Lemma 2: >-
    Chen and Gao's split of a fit's excess loss into a sample error $S$, a regularization error $D$ and a frequency error $F$.

# By label, then by the built-in learner's name or the estimator's class.
learners:
  multitask: Chen and Gao's learner. Each task's function is a shared function plus its own departure, with a penalty on both.
  single: A separate function for each task, learned from that task's points alone.
  pooled: One function for all tasks, learned from all their points together.
  curriculum: Pentina, Sharmanska and Lampert's learner, which takes the tasks in turn and starts each from the one before.
  multitask_cv: The multi-task learner, with its penalty and its amount of sharing chosen by cross-validation.
  subspace: A learner whose penalty keeps the tasks' functions near a shared subspace of low dimension.
  robust: A multi-task learner that gives similar tasks exactly the same function, and lets outlying tasks go their own way.
  sparse: A linear learner whose penalty makes all tasks use the same few features.
  online: The multi-task support vector machine, fitted by stochastic gradient steps on a stream of points.
  hierarchical: A model that learns from the data how much the tasks share in level, slopes and shape, as a mixed model does.
  Single-task: A separate model for each task, learned from that task's rows alone.
  Pooled: One model for all tasks, learned from all their rows together.
  Shared: A kernel model between Single-task and Pooled. Cross-validation chooses how much the tasks have in common.
  Hierarchical: A model that learns from the data how much the tasks share in level, slopes and shape, as a mixed model does.
  Gradient boosting: scikit-learn's boosted decision trees, with the task as one more feature.
  Commoner label: A reference that ignores the features, and always predicts the commonest label. A useful model must beat it.
  Overall mean: A reference that ignores the features, and always predicts the mean outcome. A useful model must beat it.
