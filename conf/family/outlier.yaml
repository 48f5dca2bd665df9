# Five similar tasks, and a last one with the labels reversed.
defaults: [hyperplanes]
tasks: {rule: prototype, count: 5, prototype: {angle: 0}, spread: 8, outliers: [{angle: 180}]}
