# Their MultiSeqMT: a task may continue any chain, or start a new one.
defaults: [curriculum]
label: Curriculum, chains
params: {chains: true}
