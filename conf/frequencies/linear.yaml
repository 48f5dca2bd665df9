# p falls in equal steps: (0.4, 0.3, 0.2, 0.1) for four tasks.
kind: linear
