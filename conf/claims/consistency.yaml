# What is asked of a learner for which no paper makes a claim: that its excess risks fall to zero.
consistency: {quantity: excess_risk, source: Consistency, fallback: true}
consistency_on_each_task: {quantity: worst_task_excess_risk, source: Consistency, fallback: true, each_task: excess_risk}
