# The multi-task SVM with the transfer removed.
estimator: single
label: Single-task
