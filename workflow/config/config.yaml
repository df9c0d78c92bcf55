# Paths, here and in the sheet, are relative to the folder in which Snakemake runs.
samples: workflow/config/samples.tsv
training:
  - data/training.fasta
train_options: --method fisher
classify_options: --scores
shard_megabytes: 2000
results: results
