# The same search for the curriculum learner.
defaults: [harm_large]
search.learner: curriculum
