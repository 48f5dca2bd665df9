# Six half-spaces in 30 dimensions, each turned by 20 degrees from the last. All directions are alike, so none is drawn.
kind: linear
dim: 30
label_noise: 0.05
weights:
  - "(i == 1) * cos(0 * pi / 9) + (i == 2) * sin(0 * pi / 9)"
  - "(i == 1) * cos(1 * pi / 9) + (i == 2) * sin(1 * pi / 9)"
  - "(i == 1) * cos(2 * pi / 9) + (i == 2) * sin(2 * pi / 9)"
  - "(i == 1) * cos(3 * pi / 9) + (i == 2) * sin(3 * pi / 9)"
  - "(i == 1) * cos(4 * pi / 9) + (i == 2) * sin(4 * pi / 9)"
  - "(i == 1) * cos(5 * pi / 9) + (i == 2) * sin(5 * pi / 9)"
