# The same search for the curriculum learner.
defaults: [harm_small]
search.learner: curriculum
