# Pentina, Sharmanska and Lampert, "Curriculum learning of multiple tasks".
bound:
  y: [bound_rhs, bound_complexity, bound_confidence, gibbs_risk, mean_error]
  lines: quantity
  levels: {vacuous from here: 0.5}
  labels:
    bound_rhs: right-hand side
    bound_complexity: its complexity term
    bound_confidence: its confidence term
    mean_error: true mean error
  ylabel: bound and risk
  caption: Theorem 1 of Pentina, Sharmanska and Lampert bounds the Gibbs risk, and half the mean error.
