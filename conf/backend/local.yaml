# Worker processes on this machine; n_jobs sets how many.
name: local
fork: true  # false starts new interpreters, for libraries that do not survive a fork
