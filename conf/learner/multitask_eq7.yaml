# Their Eq. (7) as printed, to compare with Eq. (5).
estimator: multitask
label: Printed Eq. (7)
params: {coupling: eq7}
