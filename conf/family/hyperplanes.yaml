# Lines through the origin, rotated by `angle` degrees. Labels are flipped with probability label_noise.
kind: posterior
marginal: {kind: uniform, low: [-1, -1], high: [1, 1]}
eta: "x1 * cos(angle * pi / 180) + x2 * sin(angle * pi / 180) > 0"
label_noise: 0.05
tasks: {rule: prototype, count: 4, prototype: {angle: 0}, spread: 15}
