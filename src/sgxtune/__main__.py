from sgxtune.cli import main

main(prog_name="sgxtune")
