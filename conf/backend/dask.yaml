# dask.distributed: a local cluster of n_jobs workers, or the scheduler at `address`.
name: dask
address: null
fork: true
