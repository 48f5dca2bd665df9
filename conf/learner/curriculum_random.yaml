# SeqMT in a random order, drawn for each replicate.
defaults: [curriculum]
label: Random order
params: {order: random}
