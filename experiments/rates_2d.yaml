# Study 1, in two dimensions: a family of each kind.
learners: [multitask, single, pooled]
interaction: false
sweep:
  n: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768]
  replicates: 16
  axes: {family: [circles, mixture]}
