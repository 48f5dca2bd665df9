"""`mtlsim search`: the point, within ranges of a study's keys, at which a learner does worst."""
