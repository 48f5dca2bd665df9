# Each task is close to its neighbours only, so the order of learning should matter.
defaults: [hyperplanes]
tasks: {rule: spaced, count: 6, first: {angle: 0}, step: {angle: 20}}
