# Needs snakemake-executor-plugin-slurm, and a file system that all nodes share.
executor: slurm
jobs: 100
cores: 200
latency-wait: 60
retries: 2
keep-going: true
rerun-incomplete: true
default-resources:
  mem_mb: 1000
  runtime: 60
  # slurm_account: my-account
  # slurm_partition: my-partition
set-resources:
  train:
    mem_mb: 8000
  classify:
    mem_mb: 2000
  profile:
    mem_mb: 2000
    runtime: 240
  shard:
    runtime: 240
