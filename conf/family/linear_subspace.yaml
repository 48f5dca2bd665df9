# Half-spaces in 30 dimensions whose normals lie in one plane. Use kernel.name=linear, whose risks are exact.
kind: linear
dim: 30
link: sign
label_noise: 0.05
weights: {rule: subspace, count: 40, rank: 2}
