# p is drawn again for each replicate. A smaller alpha gives more skew.
kind: dirichlet
alpha: 1.0
