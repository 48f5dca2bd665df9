# Every key is described in docs/configuration.md.
defaults:
  - _self_
  - family: logistic
  - frequencies: linear
  - sweep: n_grid
  - backend: local

learners: [multitask, single, pooled, curriculum]
learner: {}  # definitions of further learners, and changes to those in learner/

vars: {}  # numbers for any formula to use
sizes: null  # exact points for each task, in place of `frequencies`
target: null  # the tasks that matter
measures: {}  # your own, by dotted path

loss: null  # hinge for labels and squared for a continuous outcome; or logistic
kernel: {name: rbf, gamma: 2.0, constant: 0.0}
task_kernel: null  # the kernel of each task's own part, if it is not `kernel`
lambda1: 1.0
lambda2: 1.0
coupling: eq5  # eq7 is Chen and Gao's Eq. (7) as printed, which is a different problem
graph: null  # edge weights between tasks, in place of `coupling`
solver: auto
tol: 1.0e-6
# Set folds to cross-validate every learner alike.
tuning: {folds: null, scales: [0.01, 0.1, 1, 10, 100], shares: auto}

risks: true  # false skips the integration, when only your own measures matter
population: true  # each learner's population curve and floor
decomposition: true  # Lemma 2's terms, on multi-task rows
interaction: true  # distances to the single-task fit, on multi-task rows
delta: 0.05  # of the curriculum bound
integration: {resolution: 1}
analysis: {window: null, epsilon: 0.1, baseline: single}
claims: {}  # such as {fast: {quantity: excess_risk, rate: "n^(-1/2)"}}; those in claims/ are always made
figures: {}  # such as {main: {x: lambda1, y: excess_risk, size: one_column}}; those in figures/ are always drawn
tables: {}  # such as {main: {rows: learner, columns: n, values: excess_risk}}
search: null  # the ranges and the quantity for `mtlsim search`

seed: 0
n_jobs: -1
time_limit: null  # seconds for each fit; one that takes longer gives a failed row
shard: null  # such as [3, 10]: run only the fourth of ten parts, for `mtlsim merge` to join
out: null  # results/<sweep>-<family>, numbered if that holds a different study
report: true
dry_run: false
accept_edits: false  # true says that edits to your own code change no stored result
