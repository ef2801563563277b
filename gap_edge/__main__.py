from gap_edge.cli import main

main(prog_name="gap-edge")
