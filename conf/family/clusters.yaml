# Two groups of tasks: alike within a group, and opposed between groups.
defaults: [hyperplanes]
tasks: {rule: clusters, count: 6, centres: [{angle: 0}, {angle: 120}], spread: 8}
