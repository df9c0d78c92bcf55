from dnaclass.cli.main import run

run()
