rule shard:
    input:
        lambda wildcards: SAMPLES[wildcards.sample],
    output:
        temp(directory(SHARD_FOLDER)),
    script:
        "../scripts/shard.py"


rule classify:
    input:
        model=MODEL,
        source=shard_source,
    output:
        table=f"{PART}.tsv",
        summary=f"{PART}.json",
    log:
        RESULTS / "logs/classify/{sample}/{shard}-of-{shards}.log",
    params:
        options=CLASSIFY_OPTIONS,
        sequences=shard_file,
    threads: 2
    shell:
        "dnaclass classify --threads {threads} -m {input.model:q} {params.options:q}"
        " --summary {output.summary:q} -o {output.table:q} -- {params.sequences:q} 2> {log:q}"


rule gather:
    input:
        tables=all_parts(".tsv"),
        summaries=all_parts(".json"),
    output:
        table=RESULTS / "classes.tsv",
        summary=RESULTS / "summary.json",
    params:
        samples=[name for name, _, _ in SHARDS],
    script:
        "../scripts/gather.py"
