rule shard:
    input:
        sample_files,
    output:
        temp(directory(SHARD_FOLDER)),
    log:
        RESULTS / "logs/shard/{sample}/{shards}.log",
    shell:
        "dnaclass shard --count {wildcards.shards} -o {output:q} -- {input:q} 2> {log:q}"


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
        options=lambda wildcards: CLASSIFY_OPTIONS + pairing(wildcards),
        sequences=shard_files,
    threads: 2
    shell:
        "dnaclass classify --threads {threads} -m {input.model:q} {params.options:q}"
        " --summary {output.summary:q} -o {output.table:q} -- {params.sequences:q} 2> {log:q}"


# A sample's shares are estimated from all its records at once, so this rule takes no shards.
rule profile:
    input:
        model=MODEL,
        sequences=sample_files,
    output:
        PROFILE,
    log:
        RESULTS / "logs/profile/{sample}.log",
    params:
        options=lambda wildcards: PROFILE_OPTIONS + pairing(wildcards),
    threads: 2
    shell:
        "dnaclass profile --threads {threads} -m {input.model:q} {params.options:q}"
        " -o {output:q} -- {wildcards.sample}={input.sequences:q} 2> {log:q}"


rule gather:
    input:
        tables=all_parts(".tsv"),
        summaries=all_parts(".json"),
        profiles=expand(PROFILE, sample=SAMPLES),
    output:
        table=RESULTS / "classes.tsv",
        summary=RESULTS / "summary.json",
        profile=RESULTS / "profile.tsv",
    params:
        samples=[name for name, _, _ in SHARDS],
    script:
        "../scripts/gather.py"
