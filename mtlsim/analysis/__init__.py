"""Tables in, tables out: summaries, rates, verdicts and paired differences. Nothing here fits a learner."""
