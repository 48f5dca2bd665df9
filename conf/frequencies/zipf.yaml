# p is proportional to 1 / rank^exponent.
kind: zipf
exponent: 1.0
