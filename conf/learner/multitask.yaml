# Chen and Gao's multi-task SVM. The kernel, lambda1, lambda2 and coupling come from the top level.
estimator: multitask
label: Multi-task
