if config["training"]:

    rule train:
        input:
            sequences=config["training"],
            labels=config.get("labels", []),
        output:
            MODEL,
        log:
            RESULTS / "logs/train.log",
        params:
            options=shlex.split(config["train_options"]),
            labels=lambda _, input: ["--labels", input.labels] if input.labels else [],
        threads: 4
        shell:
            "dnaclass train --threads {threads} {params.options:q} {params.labels:q}"
            " -o {output:q} -- {input.sequences:q} > {log:q} 2>&1"
