# Worker processes on this machine; n_jobs sets how many.
name: local
