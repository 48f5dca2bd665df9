# A first look, in seconds.
n: [32, 64, 128, 256, 512, 1024, 2048, 4096]
replicates: 10
axes: {}
