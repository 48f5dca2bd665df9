# Five half-spaces, each turned by 20 degrees from the last. All directions are alike, so there is nothing to draw.
kind: linear
dim: 30
label_noise: 0.05
weights:
  - "(i == 1) * cos(0 * pi / 180) + (i == 2) * sin(0 * pi / 180)"
  - "(i == 1) * cos(20 * pi / 180) + (i == 2) * sin(20 * pi / 180)"
  - "(i == 1) * cos(40 * pi / 180) + (i == 2) * sin(40 * pi / 180)"
  - "(i == 1) * cos(60 * pi / 180) + (i == 2) * sin(60 * pi / 180)"
  - "(i == 1) * cos(80 * pi / 180) + (i == 2) * sin(80 * pi / 180)"
