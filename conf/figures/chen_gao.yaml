# Chen and Gao, "Asymptotic performance of regularized multi-task learning".
decomposition:
  y: [abs_sample_error, regularization_error, abs_frequency_error]
  rates: [{rate: "1 / log(N)", quantity: regularization_error, label: 'Lemma 4, $s = 1$'}]
  caption: The three terms of Lemma 2, beside the rates that Lemmas 3 to 5 give them.
local_slopes:
  show: slope
  x: n
  y: [excess_risk, abs_sample_error, regularization_error, abs_frequency_error]
  labels: {excess_risk: $U - U^*$, abs_sample_error: $|S|$, regularization_error: $D$, abs_frequency_error: $|F|$}
  caption: Slopes between neighbouring sizes. A drift means that no single power law holds yet.
interaction:
  y: [abs_risk_difference, disagreement, l2_distance, clipped_l2_distance, rkhs_distance]
  caption: How far the multi-task fit is from the single-task one.
