$schema: https://json-schema.org/draft/2020-12/schema
description: Settings of the workflow. Pass them with --configfile; config/config.yaml is an example.
type: object
additionalProperties: false
required: [samples]
properties:
  samples:
    description: A tab-separated sheet with the columns `sample`, `path` and, for mates, `path2`.
    type: string
  training:
    description: Labelled sequences to train on.
    type: array
    items: {type: string}
    default: []
  labels:
    description: A table of IDs and labels for the training sequences.
    type: string
  model:
    description: A model to use instead of training one.
    type: string
  train_options: {type: string, default: ""}
  classify_options: {type: string, default: ""}
  profile_options: {type: string, default: ""}
  shard_megabytes:
    description: A sample larger than this on disk is cut into shards of about this size.
    type: number
    exclusiveMinimum: 0
    default: 2000
  results: {type: string, default: results}
