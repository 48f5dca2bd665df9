kind: fixed
p: [0.4, 0.3, 0.2, 0.1]  # one for each task, summing to 1
